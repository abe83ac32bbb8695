"""reports/predictions/<name>.json: a model's output for each test and validation sample.

These files stay in git history and `thimble compare` reads them from any commit, so a change to
the format needs a new FORMAT_VERSION and a migration here. Sample ids and groups are the same for
every model, so they are stored once, in reports/data.json.
"""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thimble.dataset import Labels
from thimble.errors import ThimbleError
from thimble.evaluation.statistics import compute_reliability_bins

FORMAT_VERSION = 2


class Metrics(dict[str, Any]):
    """The content of reports/metrics/NAME.json."""

    reports: dict[str, dict[str, Any]]  # the files in reports/classes, confusion and predictions


@dataclass(frozen=True)
class SplitPredictions:
    """Each array has one entry per sample of the split."""

    actual: Labels
    predicted: Labels
    confidence: NDArray[np.float64]
    groups: Labels
    ids: list[str] | None = None  # format 1 has none

    @property
    def is_correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.actual == self.predicted)

    def rank_mistakes(self) -> Labels:
        """Return the indices of the misclassified samples, by descending confidence."""
        indices = np.flatnonzero(~self.is_correct)
        return indices[np.argsort(-self.confidence[indices], kind="stable")]

    def attach_samples(self, held_out: dict[str, str]) -> SplitPredictions:
        """Return a copy with the ids and groups that data.json stores for this split."""
        ids, offsets = held_out["ids"].split(), np.array(held_out["groups"].split(), np.int64)
        if not len(ids) == len(offsets) == len(self.actual):
            raise ValueError("the sample ids differ")
        return replace(self, ids=ids, groups=np.arange(len(ids)) - offsets)

    def to_json(self) -> dict[str, Any]:
        # By column: DVC plots every list of rows, and here only reliability should be.
        return {
            "actual": self.actual.tolist(),
            "predicted": self.predicted.tolist(),
            "confidence": self.confidence.round(4).tolist(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], class_count: int) -> SplitPredictions:
        labels = np.array([stored["actual"], stored["predicted"]], np.int64)
        confidence = np.array(stored["confidence"], np.float64)
        if (
            confidence.shape != labels[0].shape
            or not 0 <= labels.min() <= labels.max() < class_count
        ):
            raise ValueError("the columns are inconsistent")
        return cls(labels[0], labels[1], confidence, np.arange(len(confidence)))


@dataclass(frozen=True)
class Predictions:
    test_set: str  # a checksum of its images and labels
    classes: list[str]
    model: dict[str, Any]  # its size, settings and environment
    splits: dict[str, SplitPredictions]  # test, and val if there is a validation split

    @property
    def test(self) -> SplitPredictions:
        return self.splits["test"]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "test_set": self.test_set,
            "samples": self._compute_id_checksum(),
            "classes": self.classes,
            "model": self.model,
            "reliability": compute_reliability_bins(self.test.confidence, self.test.is_correct),
            **self.test.to_json(),
            **({"val": self.splits["val"].to_json()} if "val" in self.splits else {}),
        }

    @classmethod
    def from_json(cls, content: bytes, data_report: bytes, origin: object) -> Predictions:
        try:
            stored = json.loads(content)
            if stored["format"] > FORMAT_VERSION:
                raise ThimbleError(
                    f"{origin} has the newer format {stored['format']}; upgrade Thimble"
                )
            classes = [str(name) for name in stored["classes"]]
            parts = {"test": stored} | ({"val": stored["val"]} if "val" in stored else {})
            splits = {
                name: SplitPredictions.from_json(part, len(classes)) for name, part in parts.items()
            }
            if stored["format"] > 1:
                held_out = json.loads(data_report)["held_out"]
                splits = {
                    name: split.attach_samples(held_out[name]) for name, split in splits.items()
                }
            predictions = cls(stored["test_set"], classes, dict(stored["model"]), splits)
            if stored["format"] > 1 and stored["samples"] != predictions._compute_id_checksum():
                raise ValueError("the sample ids differ")
        except (ValueError, KeyError, TypeError, OverflowError, AttributeError) as error:
            raise ThimbleError(
                f"{origin} is damaged, has a merge conflict or describes other samples than "
                "reports/data.json; `dvc repro` rewrites it"
            ) from error
        return predictions

    def _compute_id_checksum(self) -> str:
        ids = {name: split.ids for name, split in self.splits.items()}
        return hashlib.sha256(json.dumps(ids, sort_keys=True).encode()).hexdigest()[:16]
