"""The project's samples for the page: their images, the review lists and the corrections."""

import io
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from thimble.core import paths
from thimble.core.config import read_yaml
from thimble.core.directories import get_file_signature
from thimble.core.files import read_csv
from thimble.data.corrections import Correction, read_corrections
from thimble.data.images.decode import convert_to_8_bit, open_image
from thimble.dataset import Dataset, Images, to_pil_image
from thimble.errors import ThimbleError
from thimble.model import Model
from thimble.web.explain import compute_search_vectors

NEIGHBOR_COUNT = 5


class BuildSnapshot:
    """One version of build/, which `dvc repro` may replace at any time."""

    def __init__(self, root: Path) -> None:
        self.dataset = Dataset.load(root / paths.DATASET, cache_directory=root / paths.CACHE)
        self.source = root / read_yaml(root / paths.PARAMS_FILE)["data"]["source"]
        self.samples = {row["id"]: row for row in self.dataset.index.rows}
        self.search_vectors: WeakKeyDictionary[Model, Tensor] = WeakKeyDictionary()


class SampleStore:
    def __init__(self, root: Path) -> None:
        self.root, self._lock = root, Lock()
        self._signatures: object = None
        self._snapshot: BuildSnapshot | None = None

    def get_snapshot(self) -> BuildSnapshot:
        """Return the latest complete build. Raises ThimbleError if there has been none."""
        with self._lock:
            signatures = [
                get_file_signature(self.root / path) for path in (paths.DATASET, paths.SAMPLES)
            ]
            if all(signatures) and signatures != self._signatures:
                self._snapshot, self._signatures = BuildSnapshot(self.root), signatures
            if self._snapshot is None:
                raise ThimbleError("the data is not preprocessed yet; run `dvc repro`")
            return self._snapshot

    def encode_image(self, sample_id: str, max_side: int) -> tuple[bytes, str]:
        """Return the image and its media type, from the source file where there is one."""
        snapshot, content = self.get_snapshot(), io.BytesIO()
        sample, dataset = snapshot.samples[sample_id], snapshot.dataset
        spec, path = dataset.info.input_spec, snapshot.source / sample["path"]
        if dataset.info.pixel_max is None and path.is_file():
            with open_image(path) as original:
                original.draft(None, (max_side, max_side))
                image = convert_to_8_bit(original, spec.white_level, spec.background)
                image.thumbnail((max_side, max_side))
                image_format = "jpeg" if max(image.size) > 256 else "png"
                image.save(content, image_format, quality=92, compress_level=1)
            return content.getvalue(), f"image/{image_format}"
        position = dataset.index.select_split(sample["split"]).get_column("id").index(sample_id)
        to_pil_image(dataset.splits[sample["split"]].images[position]).save(content, "png")
        return content.getvalue(), "image/png"

    def find_nearest_samples(self, model: Model, image: Images) -> list[dict[str, str]]:
        """Return the most similar training samples; none if the model is of other data."""
        snapshot, classifier = self.get_snapshot(), model.classifier
        dataset = snapshot.dataset
        if (model.info.input_spec, model.classes) != (
            dataset.info.input_spec,
            dataset.info.classes,
        ):
            return []
        if model not in snapshot.search_vectors:
            snapshot.search_vectors[model] = compute_search_vectors(
                classifier, dataset.splits["train"].images, dataset.feature_cache
            )
        query = compute_search_vectors(classifier, image[None].copy())[0]  # never cache an upload
        similarities = snapshot.search_vectors[model] @ query
        nearest = similarities.topk(min(NEIGHBOR_COUNT, len(similarities))).indices.tolist()
        train_rows = dataset.index.select_split("train").rows
        return [train_rows[index] for index in nearest]

    def get_review_state(self, model_names: list[str]) -> dict[str, Any]:
        snapshot = self.get_snapshot()
        samples, classes = snapshot.samples, snapshot.dataset.info.classes

        def read_open_rows(path: Path) -> list[dict[str, str]]:
            # A row is resolved once a correction has dropped or relabeled its sample.
            rows = read_csv(self.root / path) if (self.root / path).exists() else []
            try:
                return [
                    row | samples[row["id"]]
                    for row in rows
                    if samples.get(row["id"], {}).get("label") == row["label"]
                ]
            except KeyError as error:
                raise ThimbleError(f"{path} lacks the column {error}; regenerate it") from error

        lists = {"Audit": read_open_rows(paths.AUDIT)} | {
            f"Mistakes of {name}": [
                row
                | {"finding": "mistake", "suggested": row["predicted"], "score": row["confidence"]}
                for row in read_open_rows(paths.get_report_path("mistakes", name))
            ]
            for name in model_names
        }
        choices = read_corrections(self.root / paths.CORRECTIONS).select(set(samples), classes)
        return {
            "classes": classes,
            "lists": lists,
            "choices": choices,
            "has_audit": (self.root / paths.AUDIT).exists(),
        }

    def save_correction(self, sample_id: str, correction: Correction | None) -> Correction | None:
        """Write or remove a sample's correction, and return the one now in effect."""
        snapshot = self.get_snapshot()
        label, classes = snapshot.samples[sample_id]["label"], snapshot.dataset.info.classes
        if correction and correction.label not in ("", *classes):
            raise ThimbleError(f"the label {correction.label!r} is not a class")
        with self._lock:
            corrections = read_corrections(self.root / paths.CORRECTIONS)  # the user may edit it
            previous = corrections.select({sample_id}, classes).get(sample_id)
            if correction == Correction() and previous == Correction(label):
                return previous  # confirming a corrected label keeps the correction
            corrections.write_correction(sample_id, correction, classes)
        return correction
