import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from thimble.core.files import read_csv, write_csv
from thimble.core.text import format_table
from thimble.errors import format_list


@given(st.lists(st.text("'=-+@1 \t\r\n\",aé"), min_size=1))
def test_csv_round_trips_any_text_and_escapes_formulas(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("csv") / "x.csv"
    rows = [{"name": cell, "next": "x"} for cell in cells]
    write_csv(path, rows)
    assert read_csv(path) == rows
    with path.open(newline="", encoding="utf-8") as file:
        for name, _ in csv.reader(file):
            assert not name.lstrip().startswith(tuple("=+-@")) or name[1:].isdigit()


@pytest.mark.parametrize(
    ("cell", "expected_line"), [("-1", b"-1"), ("-1+1", b"'-1+1"), ("\udce9", b"\\udce9")]
)
def test_write_csv_preserves_numbers_and_escapes_formulas_and_surrogates(
    tmp_path, cell, expected_line
):
    write_csv(tmp_path / "x.csv", [{"label": cell}])
    assert (tmp_path / "x.csv").read_bytes() == b"label\n" + expected_line + b"\n"


def test_format_table_and_format_list_escape_control_characters():
    assert format_table([["a\x1b[2J", 1], ["b", 20]], 1) == "a\\x1b[2J   1\nb         20"
    assert format_list(["a\r\x07"]) == "\n  a\\r\\x07"
