"""Reading CSV files with one image per row."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.samples import create_bar_images, create_table_rows, format_csv, load_sample_rows
from thimble import load_dataset
from thimble.data.config import ReadOptions
from thimble.data.readers.arrays import convert_to_images, infer_array_white_level
from thimble.data.readers.pixel_table import read_pixel_table
from thimble.errors import ThimbleError

IMAGES, LABELS = create_bar_images(30)
HEADER, *DATA_ROWS = ROWS = create_table_rows(IMAGES, LABELS)


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "data.csv"

    def write_and_read(text, **settings):
        path.write_bytes(text.encode())
        options = ReadOptions(**settings)
        table = read_pixel_table(path, options)
        table.images = convert_to_images(table, options, infer_array_white_level([table], options))
        return table

    return write_and_read


@given(
    header=st.sampled_from(["pixel{}", "1x{}", None]),
    label_column_name=st.sampled_from(["label", "Label", " class ", "letter"]),
    class_names=st.sampled_from([("0", "1", "2"), ("1", "2", "3"), ("cat", "sea lion", "été")]),
    is_label_last=st.booleans(),
    has_index=st.booleans(),
    scale=st.sampled_from(["{}", "{}.0", "fraction"]),
    delimiter=st.sampled_from(",;\t"),
    line_ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    preamble=st.sampled_from(["", "\ufeff", "My images\n\n"]),
)
def test_common_layouts_give_identical_images_and_labels(
    read_table,
    header,
    label_column_name,
    class_names,
    is_label_last,
    has_index,
    scale,
    delimiter,
    line_ending,
    preamble,
):
    def format_pixel(value):
        text = f"{value / 255:.5f}" if scale == "fraction" else scale.format(value)
        return text.replace(".", ",") if delimiter == ";" else text

    rows = [
        (number, class_names[row[0]], map(format_pixel, row[1:]))
        for number, row in enumerate(DATA_ROWS)
    ]
    if header:
        rows.insert(0, ("", label_column_name, map(header.format, range(64))))
    cells = [
        [index] * has_index + ([*pixels, label] if is_label_last else [label, *pixels])
        for index, label, pixels in rows
    ]
    table = read_table(preamble + format_csv(cells, delimiter).replace("\n", line_ending))
    assert np.array_equal(table.images, IMAGES)
    assert table.labels == [class_names[label] for label in LABELS]


@pytest.mark.parametrize("options", [{}, {"index": False}, {"quoting": 1}, {"sep": ";"}])
def test_pandas_to_csv_output_is_read(read_table, options):
    frame = pd.DataFrame(IMAGES.reshape(30, -1)).assign(label=[f"a, {label}" for label in LABELS])
    table = read_table(frame.to_csv(**options))
    assert np.array_equal(table.images, IMAGES)
    assert table.labels == frame["label"].tolist()


def test_pixel_columns_are_sorted_numerically_among_other_columns(read_table):
    frame = pd.DataFrame(DATA_ROWS, columns=HEADER).assign(usage="Training").sort_index(axis=1)
    assert np.array_equal(read_table(frame.to_csv(index=False)).images, IMAGES)


def test_layout_description_names_label_column(read_table):
    assert read_table(format_csv(DATA_ROWS)).layout == "no header, labels in column 1"


def test_ambiguous_label_column_requires_label_column_setting(read_table):
    noise = np.random.default_rng(0).integers(3, size=(40, 65))
    with pytest.raises(ThimbleError, match=r"first column or the last; set data\.label_column"):
        read_table(format_csv(noise))
    assert read_table(format_csv(noise), label_column="last").labels == list(map(str, noise[:, -1]))


def test_non_square_rows_require_row_shape_setting(read_table):
    text = format_csv(row[:41] for row in ROWS)
    with pytest.raises(ThimbleError, match=r"data\.row_shape"):
        read_table(text)
    assert np.array_equal(read_table(text, row_shape=[5, 8]).images, IMAGES[:, :5])


def test_unlabeled_table_is_rejected_for_training(tmp_path):
    (tmp_path / "test.csv").write_text(format_csv(row[1:] for row in ROWS))
    with pytest.raises(ThimbleError, match="labels are missing"):
        load_dataset(tmp_path / "test.csv")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (DATA_ROWS[0][:-1], "line 32: 64 columns"),
        ([*DATA_ROWS[0][:-1], "n/a"], "line 32, column 65: 'n/a'"),
        ([*DATA_ROWS[0][:-1], "nan"], "line 32, column 65"),
        ([*DATA_ROWS[0][:-1], ""], "line 32, column 65"),
        (["", *DATA_ROWS[0][1:]], "line 32: the label is empty"),
        ([*DATA_ROWS[0][:-1], 300], "outside 0 to 255"),
        ([*DATA_ROWS[0][:-1], -1], "outside 0 to 255"),
    ],
)
def test_invalid_row_error_names_line_or_value_range(read_table, row, message):
    with pytest.raises(ThimbleError, match=message):
        read_table(format_csv([*ROWS, row]))


@given(st.lists(st.from_regex(r"0*[0-9]{1,3}|[+ ][0-9]|[0-9][.e][01]", fullmatch=True), min_size=4))
def test_number_parsing_matches_builtin_float(read_table, cells):
    text = format_csv([HEADER[:5], ["x", *cells[:4]], ["y", 0, 9, 10, 255]]).rstrip()
    if max(values := list(map(float, cells[:4]))) > 255:
        with pytest.raises(ThimbleError, match="outside 0 to 255"):
            read_table(text)
    else:
        assert read_table(text).images.ravel().tolist() == [*np.rint(values), 0, 9, 10, 255]


@given(st.text('0123456789,;."\n\t -ex', max_size=120))
def test_arbitrary_text_is_parsed_or_error_names_file(read_table, text):
    try:
        assert read_table(text).images.dtype == np.uint8
    except ThimbleError as error:
        assert "data.csv" in str(error)


def test_label_normalization_preserves_thousands_and_applies_nfc(read_table):
    class_names = ["1", "1,000", "5", "5,000", "caf\u00e9", "cafe\u0301"]
    rows = [[class_names[number % 6], *row[1:]] for number, row in enumerate(DATA_ROWS)]
    assert set(read_table(format_csv([HEADER, *rows], "\t")).labels) == set(class_names[:5])


def test_split_and_group_columns_are_preserved(tmp_path):
    frame = pd.DataFrame(DATA_ROWS, columns=HEADER)
    frame = frame.assign(split=["train"] * 21 + ["test"] * 9, patient=np.arange(30) // 3)
    frame.to_csv(tmp_path / "x.csv", index=False)
    rows = load_sample_rows(tmp_path / "x.csv", groups="patient")[0]
    assert [rows[f"x.csv#{index}"]["split"] == "test" for index in range(30)] == [False] * 21 + [
        True
    ] * 9
    assert len({(row["group"], row["split"]) for row in rows.values()}) == 10


def test_packed_pixel_column_is_read(read_table):
    usage = ["Training", "PublicTest", "PrivateTest"] * 10
    rows = [
        [row[0], " ".join(map(str, row[1:])), usage_name]
        for row, usage_name in zip(DATA_ROWS, usage, strict=True)
    ]
    table = read_table(format_csv([["emotion", "pixels", "Usage"], *rows]))
    assert np.array_equal(table.images, IMAGES) and table.labels == list(map(str, LABELS))
    assert table.splits == ["train", "val", "test"] * 10


def test_data_row_mangled_by_pandas_is_treated_as_header(read_table):
    frame = pd.read_csv(io.StringIO(format_csv(DATA_ROWS))).rename(columns={"0": "label"})
    assert np.array_equal(read_table(frame.to_csv(index=False)).images, IMAGES[1:])


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r", "\n,,,\n"])
def test_chunked_parsing_gives_identical_result(read_table, monkeypatch, line_ending):
    monkeypatch.setattr("thimble.data.readers.pixel_table.TEXT_CHUNK_SIZE", 500)
    table = read_table(format_csv(ROWS).replace("\n", line_ending))
    assert np.array_equal(table.images, IMAGES)
    assert table.labels == list(map(str, LABELS))
