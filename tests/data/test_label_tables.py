"""Labeling image files from a label table."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers.samples import create_bar_images, format_csv, load_sample_rows
from thimble.errors import ThimbleError

IMAGES, LABELS = create_bar_images(30)
CLASS_NAMES = ["cat", "sea lion", "été"]


def write_numbered_images(directory, images=IMAGES, suffix=".png"):
    directory.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, 1):
        Image.fromarray(image[..., 0]).save(directory / f"{number:03}{suffix}")


def read_labels(source, **settings):
    return [row["label"] for _, row in sorted(load_sample_rows(source, **settings)[0].items())]


@pytest.fixture(scope="module")
def flat_source(tmp_path_factory):
    write_numbered_images((directory := tmp_path_factory.mktemp("flat")) / "images")
    return directory


@given(
    header=st.sampled_from([None, ("id", "label"), ("File Name", "Species")]),
    name_format=st.sampled_from(
        ["{:03}.png", "{:03}", "{}", "images/{:03}.png", "C:\\me\\{:03}.PNG"]
    ),
    classes=st.sampled_from([CLASS_NAMES, ["1", "2", "3"]]),
    delimiter=st.sampled_from(",;\t"),
    is_label_first=st.booleans(),
    line_ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    preamble=st.sampled_from(["", "\ufeff", "My images\n\n"]),
)
def test_common_table_formats_give_identical_labels(
    flat_source, header, name_format, classes, delimiter, is_label_first, line_ending, preamble
):
    rows = [(name_format.format(number), classes[label]) for number, label in enumerate(LABELS, 1)]
    rows = [row[::-1] if is_label_first else row for row in [*filter(None, [header]), *rows[::-1]]]
    text = preamble + format_csv(rows, delimiter).replace("\n", line_ending)
    (flat_source / "labels.csv").write_bytes(text.encode())
    assert read_labels(flat_source) == [classes[label] for label in LABELS]


def test_space_delimited_and_one_hot_tables_are_read_when_selected(tmp_path):
    write_numbered_images(tmp_path)
    rows = list(enumerate(LABELS, 1))
    (tmp_path / "list.txt").write_text(
        format_csv([(number, CLASS_NAMES[label]) for number, label in rows], " "), "utf-8"
    )
    one_hot_rows = [
        (number, *(int(label == class_index) for class_index in range(3))) for number, label in rows
    ]
    (tmp_path / "one-hot.csv").write_text(
        format_csv([("image", *CLASS_NAMES), *one_hot_rows]), "utf-8"
    )
    with pytest.raises(ThimbleError, match=r"Set data\.labels to one"):
        load_sample_rows(tmp_path)
    for table in ("list.txt", "one-hot.csv"):
        assert read_labels(tmp_path, labels=table) == [CLASS_NAMES[label] for label in LABELS]


def test_split_and_group_columns_apply_and_unmatched_names_are_skipped(tmp_path):
    write_numbered_images(tmp_path)
    rows = [
        (index + 1, label, "test" if index > 20 else "train", index // 3)
        for index, label in enumerate(LABELS[:-1])
    ]
    header = ("id", "label", "split", "patient")
    (tmp_path / "x.csv").write_text(format_csv([header, *rows, (77, 0, "train", 0)]))
    samples, skipped = load_sample_rows(tmp_path, groups="patient")
    assert skipped == ["77", "030.png"]
    assert sum(row["split"] == "test" for row in samples.values()) == 8
    assert len({(row["group"], row["split"]) for row in samples.values()}) == 10


def test_competition_layout_labels_only_train_images(tmp_path):
    write_numbered_images(tmp_path / "train_images")
    write_numbered_images(tmp_path / "test_images", create_bar_images(9, seed=1)[0])
    (tmp_path / "train.csv").write_text(format_csv([("id", "kind"), *enumerate(LABELS, 1)]))
    (tmp_path / "sample_submission.csv").write_text("id,kind\n1,0\n2,0\n")
    assert read_labels(tmp_path) == list(map(str, LABELS))


def test_table_that_conflicts_with_directories_requires_labels_setting(tmp_path):
    for number in (1, 2):
        write_numbered_images(
            tmp_path / f"Set {number}", create_bar_images(30, seed=number)[0], ".bmp"
        )
        rows = enumerate((LABELS + number) % 3, 1)
        (tmp_path / f"Labels of set {number}.csv").write_text(format_csv([("id", "label"), *rows]))
    with pytest.raises(ThimbleError, match="Labels of set 1"):
        load_sample_rows(tmp_path)
    expected = [str((label + number) % 3) for number in (1, 2) for label in LABELS]
    assert read_labels(tmp_path, labels="*.csv") == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [("id", "color", "shape"), *((number, "red", "round") for number in range(1, 31))],
            "label_column",
        ),
        ([("id", "a", "b"), *((number, 1, number % 2) for number in range(1, 31))], "multi-label"),
        ([*enumerate(LABELS, 1), (1, 2)], "one label per image"),
        (
            [("file", "label"), *((f"{number}.png", "") for number in range(1, 31))],
            "name and its label",
        ),
    ],
)
def test_ambiguous_or_invalid_table_is_rejected(flat_source, rows, message):
    (flat_source / "labels.csv").write_text(format_csv(rows))
    with pytest.raises(ThimbleError, match=message):
        load_sample_rows(flat_source)
