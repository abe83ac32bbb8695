"""corrections.csv: a new label or `drop` per sample id. An empty label confirms the sample."""

import csv
from dataclasses import dataclass
from pathlib import Path

from thimble.core.files import unescape_formula, write_csv
from thimble.data.discovery.columns import DELIMITERS, parse_cells, read_nonempty_lines
from thimble.data.discovery.names import normalize_label
from thimble.errors import ThimbleError, find_closest_match

TRUE_VALUES = {"true", "yes", "y", "1", "x", "drop"}
FALSE_VALUES = {"false", "no", "n", "0", ""}


@dataclass(frozen=True)
class Correction:
    label: str = ""
    drop: bool = False


@dataclass(frozen=True)
class CorrectionsFile:
    path: Path
    header: list[str]
    rows: list[dict[str, str]]  # including any columns that the user added

    def select(self, sample_ids: set[str], classes: list[str]) -> dict[str, Correction]:
        """Return the corrections of these samples. Raises ThimbleError for an invalid one."""
        corrections: dict[str, Correction] = {}
        for row in (row for row in self.rows if row["id"] in sample_ids):
            correction = self._parse_row(row, classes)
            if corrections.setdefault(row["id"], correction) != correction:
                raise ThimbleError(f"{self.path} corrects {row['id']} in two ways; keep one")
        return corrections

    def _parse_row(self, row: dict[str, str], classes: list[str]) -> Correction:
        cell, drop = row.get("label", ""), row.get("drop", "").lower()
        label = cell if cell in classes else normalize_label(cell)
        if drop not in TRUE_VALUES | FALSE_VALUES:
            raise ThimbleError(
                f"{self.path}: `drop` is {drop!r} for {row['id']}; write true or false"
            )
        if drop in TRUE_VALUES or (label.lower() == "drop" and label not in classes):
            return Correction(drop=True)
        if label == "drop" and "drop" not in self.header:
            raise ThimbleError(
                f"{self.path}: `drop` is also a class. Add a column named drop, with true in it "
                "for the samples to exclude"
            )
        if label and label not in classes:
            raise ThimbleError(
                f"{self.path}: the label {label!r} of {row['id']} is not a class; did you mean "
                f"{find_closest_match(label, [*classes, 'drop'])!r}?"
            )
        return Correction(label)

    def write_correction(
        self, sample_id: str, correction: Correction | None, classes: list[str]
    ) -> None:
        """Rewrite the file with this sample's row replaced, or removed if `correction` is None."""
        has_drop_column = "drop" in self.header or "drop" in classes
        header = list(dict.fromkeys([*self.header, "label", *["drop"] * has_drop_column]))
        rows = [row for row in self.rows if row["id"] != sample_id]
        if correction:
            previous = next((row for row in self.rows if row["id"] == sample_id), {})
            label = "drop" if correction.drop and not has_drop_column else correction.label
            rows.append(
                previous | {"id": sample_id, "label": label, "drop": "true" * correction.drop}
            )
        write_csv(self.path, [dict.fromkeys(header, "") | row for row in rows], header)


def read_corrections(path: Path) -> CorrectionsFile:
    """Parse the file, detecting its delimiter and skipping any title rows above the header."""
    with read_nonempty_lines(path) as numbered_lines:
        lines = list(numbered_lines)
    for index, (_, line) in enumerate(lines):
        for delimiter in DELIMITERS:
            header = [name.lower() for name in parse_cells(line, delimiter)]
            if "id" in header and {"label", "drop"} & set(header):
                rows = _parse_rows(lines[index + 1 :], header, delimiter, path)
                return CorrectionsFile(path, header, rows)
    if lines:
        raise ThimbleError(f"{path} needs the header `id,label` above its rows")
    return CorrectionsFile(path, ["id", "label"], [])


def _parse_rows(
    lines: list[tuple[int, str]], header: list[str], delimiter: str, path: Path
) -> list[dict[str, str]]:
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        records = [(lines[reader.line_num - 1][0], cells) for cells in reader]
    except csv.Error as error:
        raise ThimbleError(f"{path} is not valid CSV ({error})") from error
    rows = []
    for line_number, cells in records:
        if any(map(str.strip, cells[len(header) :])) or "".join(cells).startswith("<<<<<<<"):
            raise ThimbleError(
                f"{path}, line {line_number}: a merge conflict, or more cells than the header "
                "has; quote a label that contains a comma"
            )
        cells = [unescape_formula(cell.strip()) for cell in cells] + [""] * len(header)
        row = dict(zip(header, cells, strict=False))
        rows.append(row | {"id": row["id"].lower()})
    return rows
