"""Keyword matching for directory, file, array and column names, and label normalization."""

import re
import unicodedata

SPLIT_KEYWORDS = {
    **dict.fromkeys(["train", "training", "trainset", "trainval", "trn"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "valset", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "testset", "holdout", "tst"], "test"),
}
IMAGE_KEYWORDS = {"x", "image", "images", "img", "imgs", "data", "pictures", "photos", "pixels"}
LABEL_KEYWORDS = {
    "y",
    "label",
    "labels",
    "class",
    "classes",
    "target",
    "targets",
    "category",
    "digit",
}
GROUP_KEYWORDS = {"group", "groups"}
STOP_WORDS = IMAGE_KEYWORDS | {"set", "dataset", "split", "files", "folder"}


def tokenize_name(name: str) -> list[str]:
    """Split a name such as `x_train` or `trainLabels` into lowercase tokens, dropping digits."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("t10k", "test")
    # In FER2013, PublicTest is the validation split.
    return re.findall(r"[^\W\d_]+", re.sub(r"^public ?test$", "val", name))


def infer_split(name: str) -> str | None:
    """Return the split whose keyword occurs in `name`, or None unless exactly one matches."""
    splits = {SPLIT_KEYWORDS[token] for token in tokenize_name(name) if token in SPLIT_KEYWORDS}
    return splits.pop() if len(splits) == 1 else None


def extract_content_tokens(name: str) -> tuple[str, ...]:
    """Return the tokens of `name` that are neither split keywords nor stop words.

    For example, `seg_test` gives `("seg",)` and `training_set` gives `()`.
    """
    return tuple(
        token
        for token in tokenize_name(name)
        if token not in SPLIT_KEYWORDS and token not in STOP_WORDS
    )


def normalize_label(value: object) -> str:
    """Return the canonical class name for a label value.

    3, 3.0 and " 3" all give "3", and text is normalized to Unicode NFC. "1,000" and "1.000" are
    unchanged, because they may contain a thousands separator.
    """
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    if integer_match := re.fullmatch(r"(-?\d+)[.,](0{1,2}|0{4,})", text):
        return integer_match[1]
    # np.savetxt writes integers in scientific notation.
    if re.fullmatch(r"-?\d\.\d+e[-+]\d\d", text) and float(text).is_integer():
        return str(int(float(text)))
    return unicodedata.normalize("NFC", text)
