import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.samples import (
    SPECIAL_CLASS_NAMES,
    create_bar_images,
    format_csv,
    write_class_directories,
)
from thimble import load_dataset
from thimble.data.corrections import Correction, read_corrections
from thimble.errors import ThimbleError

CLASSES = ["cat", "sea lion", "1"]


@pytest.fixture(scope="module")
def corrections_path(tmp_path_factory):
    return tmp_path_factory.mktemp("corrections") / "corrections.csv"


@given(
    header=st.sampled_from([("id", "label"), (" ID", "Label ", "note")]),
    drop_cell=st.sampled_from(["drop", "DROP"]),
    numeric_label=st.sampled_from(["1", "1.0"]),
    delimiter=st.sampled_from(",;\t"),
    line_ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    preamble=st.sampled_from(["", "\ufeff", "My corrections\n\n"]),
)
def test_read_corrections_accepts_common_csv_dialects(
    corrections_path, header, drop_cell, numeric_label, delimiter, line_ending, preamble
):
    rows = [
        header,
        ("a", " sea lion"),
        ("B", drop_cell),
        ("c", ""),
        ("d", numeric_label),
        ("a", "sea lion"),
    ]
    corrections_path.write_bytes(
        (preamble + format_csv(rows, delimiter).replace("\n", line_ending)).encode()
    )
    assert list(read_corrections(corrections_path).select(set("abcd"), CLASSES).values()) == [
        Correction("sea lion"),
        Correction(drop=True),
        Correction(),
        Correction("1"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,cat\n", "needs the header"),
        ("id,label\na,cta\n", "did you mean 'cat'"),
        ("id,label\na,cat\na,1\n", "in two ways"),
        ("id,label\na,sea, lion\n", "line 2"),
        ("id,label\na,drop\n", "also a class"),
    ],
)
def test_invalid_or_ambiguous_correction_is_rejected(corrections_path, text, message):
    corrections_path.write_text(text)
    with pytest.raises(ThimbleError, match=message):
        read_corrections(corrections_path).select({"a"}, [*CLASSES, "drop"])


@pytest.mark.parametrize("classes", [SPECIAL_CLASS_NAMES, ["drop", 'a, "b"']])
def test_write_correction_preserves_other_rows_and_columns(corrections_path, classes):
    corrections_path.write_text("id;label;why\nz;;it is fine\n")
    expected = {str(index): Correction(name) for index, name in enumerate(classes)} | {
        "x": Correction(drop=True)
    }
    for sample_id, correction in expected.items():
        read_corrections(corrections_path).write_correction(sample_id, correction, classes)
    assert read_corrections(corrections_path).select(set(expected), classes) == expected
    assert "it is fine" in corrections_path.read_text()


def test_corrections_do_not_change_split_assignment(corrections_path, tmp_path):
    source = write_class_directories(tmp_path, *create_bar_images(90))

    def load_corrected(rows):
        corrections_path.write_text(format_csv([("id", "label"), *rows]))
        dataset = load_dataset(source, corrections=corrections_path)
        return {row["id"]: row for row in dataset.index.rows}, dataset

    before = load_corrected([])[0]
    class_0_ids = [name for name, row in before.items() if row["label"] == "0"]
    changes = {**dict.fromkeys(class_0_ids[-4:], "1"), **dict.fromkeys(class_0_ids[:6], "drop")}
    after, dataset = load_corrected([*changes.items(), ("unknown-id", "1")])
    expected = {
        name: row | {"label": changes.get(name, row["label"])} for name, row in before.items()
    }
    assert after == {name: row for name, row in expected.items() if row["label"] != "drop"}
    assert (dataset.report["relabelled"]["test"], dataset.report["dropped"]["train"]) == (4, 6)
    assert ["unknown-id"] in dataset.skipped.values()
    labels = [label for split in dataset.splits.values() for label in split.labels]
    assert labels == [int(row["label"]) for row in after.values()]
    with pytest.raises(ThimbleError, match="0 in train"):
        load_corrected((name, "drop") for name in class_0_ids)
