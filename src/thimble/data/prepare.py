"""From a source's samples to a `Dataset`: encode the labels, group, split and correct."""

from collections import Counter, defaultdict

import numpy as np

from thimble.core.limits import MAX_CLASSES
from thimble.core.memmap import take_rows
from thimble.core.text import get_natural_sort_key
from thimble.data.config import DataConfig
from thimble.data.corrections import CorrectionsFile
from thimble.data.discovery.scan import ReadLog
from thimble.data.download.manifest import Manifest
from thimble.data.samples import Samples
from thimble.data.splitting.groups import (
    GroupIds,
    find_groups,
    find_label_conflicts,
    read_explicit_groups,
)
from thimble.data.splitting.holdout import TEST, TRAIN, assign_splits
from thimble.dataset import (
    MAX_BLANK_CONTRAST,
    SPLITS,
    DataInfo,
    Dataset,
    Images,
    Labels,
    Mask,
    SampleIndex,
    Split,
    number_groups,
    to_pil_image,
)
from thimble.errors import ThimbleError, find_closest_match, format_list

DROPPED = len(SPLITS)  # the split number of a sample that is left out

CorrectionCounts = dict[str, dict[str, int]]  # by kind of correction, then by split


def prepare_dataset(
    samples: Samples,
    read_log: ReadLog,
    config: DataConfig,
    manifest: Manifest | None,
    corrections: CorrectionsFile | None,
) -> tuple[Dataset, CorrectionCounts]:
    """Split `samples` into train, val and test, and then apply the corrections."""
    classes, source_labels = _encode_labels(samples, manifest, config)
    _reject_duplicated_classes(samples)
    explicit_groups, groups = _group_samples(samples, config, read_log)
    source_splits, ungrouped_classes = assign_splits(
        samples.splits,
        source_labels,
        groups.loose,
        samples.hashes[:, 1],
        classes,
        config,
        allow_ungrouping=not explicit_groups,
    )
    if ungrouped_classes:
        read_log.notes.append(
            "data leakage: nearly all images of these classes are near-duplicates, so their "
            f"groups span splits: {', '.join(ungrouped_classes)}"
        )

    labels, splits = source_labels.copy(), source_splits.copy()
    if corrections:  # after splitting, so that a correction moves no sample to another split
        _apply_corrections(corrections, samples.ids, labels, splits, classes, read_log)
    counts = {
        kind: dict(zip(SPLITS, np.bincount(source_splits[mask], minlength=3).tolist(), strict=True))
        for kind, mask in (("relabelled", labels != source_labels), ("dropped", splits == DROPPED))
    }

    tensors = {
        name: _take_split(samples, labels, splits == index) for index, name in enumerate(SPLITS)
    }
    if config.validation == "test":
        tensors["val"] = tensors["test"]
    elif "val" not in samples.splits:
        read_log.resolved["validation"] = str(len(tensors["val"]))
    spec = samples.input_spec
    mean, std = _compute_pixel_statistics(tensors["train"].images)
    info = DataInfo(
        classes=classes,
        input_spec=spec.model_copy(update={} if config.form == "auto" else {"style": config.form}),
        mean=mean,
        std=std,
        mirror=config.mirror is True,  # never assumed: a flip would turn `b` into `d`
        jitter=min(spec.height, spec.width) // 10 if config.jitter == "auto" else config.jitter,
        pixel_max=samples.pixel_max,
        transpose=config.transpose is True,
        val_is_test=config.validation == "test",
        has_blank_images=bool((np.ptp(samples.images, axis=(1, 2, 3)) <= MAX_BLANK_CONTRAST).any()),
        resolved=read_log.resolved,
    )
    index = _create_index(samples, classes, labels, splits, groups, explicit_groups)
    return Dataset(info, tensors, index, sum(count["test"] for count in counts.values())), counts


def prepare_test_set(
    samples: Samples,
    read_log: ReadLog,
    config: DataConfig,
    manifest: Manifest | None,
    info: DataInfo,
) -> Dataset:
    """Return a data set with only a test split, whose labels index the classes of `info`."""
    names, class_indices = samples.labels, {name: index for index, name in enumerate(info.classes)}
    if manifest:
        names = [manifest.classes[index] for index in _encode_labels(samples, manifest, config)[1]]
    elif "0" in names and not any(map(str.isdecimal, info.classes)):  # as in Fashion-MNIST's files
        class_indices |= {str(index): index for index in range(len(info.classes))}
    is_test = np.ones(len(names), bool)
    if "train" in samples.splits and "test" in samples.splits:
        is_test = np.array([split == "test" for split in samples.splits])
        read_log.notes.append(f"using only its test split: {is_test.sum():,} images")
    labels = np.array([class_indices.get(name, -1) for name in names], np.int64)
    if unknown := sorted({names[index] for index in np.flatnonzero(is_test & (labels < 0))}):
        hints = [
            f"{name} (is it {find_closest_match(name, info.classes)}?)" for name in unknown[:20]
        ]
        raise ThimbleError(
            f"{config.source} has {len(unknown)} class(es) that the model lacks; rename or remove "
            f"them:{format_list(hints)}"
        )
    explicit_groups, groups = _group_samples(samples, config, read_log)
    splits = np.where(is_test, TEST, DROPPED)
    index = _create_index(samples, info.classes, labels, splits, groups, explicit_groups)
    return Dataset(info, {"test": _take_split(samples, labels, is_test)}, index)


def _group_samples(
    samples: Samples, config: DataConfig, read_log: ReadLog
) -> tuple[list[str | None] | None, GroupIds]:
    explicit = read_explicit_groups(samples, config.groups)
    by_pixels = config.groups == "auto" and samples.thumbnails.is_present.any()
    read_log.resolved["groups"] = (
        "given" if explicit else "by pixels" if by_pixels else "copies only"
    )
    thumbnails = samples.thumbnails if by_pixels else None
    return explicit, find_groups(samples.hashes[:, 0], samples.labels, explicit, thumbnails)


def _take_split(samples: Samples, labels: Labels, mask: Mask) -> Split:
    return Split(take_rows(samples.images, np.flatnonzero(mask)), labels[mask])


def _create_index(
    samples: Samples,
    classes: list[str],
    labels: Labels,
    splits: Labels,
    groups: GroupIds,
    explicit_groups: list[str | None] | None,
) -> SampleIndex:
    # A group is named by its explicit name, or else by the id of its first sample.
    names = [
        (explicit_groups and explicit_groups[index]) or sample_id
        for index, sample_id in enumerate(samples.ids)
    ]
    order = np.argsort(splits, kind="stable")[: np.sum(splits != DROPPED)]
    table = np.stack([np.arange(len(labels)), labels, splits, *groups], axis=1)[order]
    return SampleIndex(
        [
            {
                "id": samples.ids[index],
                "path": samples.paths[index],
                "label": classes[label],
                "group": names[loose_group],
                "split": SPLITS[split],
                "leak_group": names[strict_group],
            }
            for index, label, split, loose_group, strict_group in table.tolist()
        ]
    )


def _apply_corrections(
    corrections: CorrectionsFile,
    ids: list[str],
    labels: Labels,
    splits: Labels,
    classes: list[str],
    read_log: ReadLog,
) -> None:
    """Modify `labels` and `splits` in place."""
    indices = {sample_id: index for index, sample_id in enumerate(ids)}
    splits_before = set(splits.tolist())
    absent_ids = (row["id"] for row in corrections.rows if row["id"] not in indices)
    read_log.record_skipped(f"in {corrections.path}, but no such sample", absent_ids)
    for sample_id, correction in corrections.select(set(indices), classes).items():
        if correction.drop:
            splits[indices[sample_id]] = DROPPED
        elif correction.label:
            labels[indices[sample_id]] = classes.index(correction.label)
    emptied = [SPLITS[split] for split in splits_before - set(splits.tolist())] + [
        f"{classes[label]} in train"
        for label in np.setdiff1d(range(len(classes)), labels[splits == TRAIN])
    ]
    if emptied:
        raise ThimbleError(
            f"{corrections.path} leaves no images of these; remove some of its "
            f"rows:{format_list(emptied)}"
        )


def _encode_labels(
    samples: Samples, manifest: Manifest | None, config: DataConfig
) -> tuple[list[str], Labels]:
    """Return the class names, taken from train, and each sample's index into them."""
    source, pairs = config.source, set(zip(samples.splits, samples.labels, strict=True))
    train_splits = (None, "train", "val") if config.validation == "test" else (None, "train")
    names = sorted(
        {label for split, label in pairs if split in train_splits}, key=get_natural_sort_key
    )
    if not names:
        present = " and ".join(sorted({str(split) for split, _ in pairs}))
        raise ThimbleError(f"{source} has {present} images but none with a label to train on")
    if not 2 <= len(names) <= MAX_CLASSES:
        raise ThimbleError(
            f"{source} has {len(names):,} class(es) to train on, and Thimble takes 2 to "
            f"{MAX_CLASSES:,}; check the class directories or the labels:{format_list(names, 5)}"
        )
    if manifest and len(manifest.classes) != len(names):
        raise ThimbleError(
            f"{source} names {len(manifest.classes)} classes, but its files hold {len(names)}"
        )
    indices = {name: index for index, name in enumerate(names)}
    for held_out in ("val", "test"):
        if unseen := sorted({label for split, label in pairs if split == held_out} - set(names)):
            raise ThimbleError(
                f"{source}: these classes are in {held_out} but not in train; check their "
                f"spelling, add training images or remove them:{format_list(unseen)}"
            )
    labels = np.array([indices[label] for label in samples.labels], np.int64)
    return manifest.classes if manifest else names, labels


def _reject_duplicated_classes(samples: Samples) -> None:
    labels, conflicts = samples.labels, defaultdict(list)
    for first, *others in find_label_conflicts(
        number_groups(samples.hashes[:, 0].tolist()), labels
    ):
        for other in (index for index in others if labels[index] != labels[first]):
            conflicts[tuple(sorted((labels[first], labels[other])))].append((first, other))
    class_sizes = Counter(labels)
    for class_pair, pairs in conflicts.items():
        if len(pairs) > max(2, min(class_sizes[name] for name in class_pair) / 2):
            raise ThimbleError(
                f"the same images are in two classes, {' and '.join(class_pair)}, such as "
                f"{' and '.join(samples.paths[index] for index in pairs[0])}; keep each image in "
                "one class"
            )


def _compute_pixel_statistics(images: Images) -> tuple[list[float], list[float]]:
    """Return the mean and std per channel, from integer sums so that all machines agree."""
    _, _, width, channels = images.shape
    histograms = np.zeros((channels, 256), np.int64)
    for chunk in np.array_split(images, min(len(images), 1 + images.size // 2**22)):
        counts = to_pil_image(chunk.reshape(-1, width, channels)).histogram()
        histograms += np.reshape(counts, (-1, 256))
    means, stds, levels = [], [], np.arange(256)
    for histogram in histograms:
        mean, mean_square = (
            int(histogram @ levels**power) / int(histogram.sum()) for power in (1, 2)
        )
        means.append(round(mean / 255, 6))
        stds.append(round(max(mean_square - mean**2, 0) ** 0.5 / 255, 6) or 1.0)  # 1 if constant
    return means, stds
