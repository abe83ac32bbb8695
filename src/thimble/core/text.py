"""Formatting text for a terminal or Markdown. User-supplied text is always escaped."""

import io
import re
from collections.abc import Sequence

# Control codes, line separators, bidirectional overrides, and surrogates from non-UTF-8 bytes.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: object) -> str:
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def get_natural_sort_key(text: str) -> tuple[list[object], str]:
    """Return a case-insensitive key that sorts `2` before `10`."""
    parts = re.split(r"(\d+)", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def format_code_span(text: str) -> str:
    """Return a Markdown code span, in which nothing renders as a link, tag or mention."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{escape_unprintable(text)}{padding}{fence}"


def format_table(
    rows: Sequence[Sequence[object]],
    first_numeric_column: int | None = None,
    markdown: bool = False,
) -> str:
    """Render `rows`, the first of which is the header, without wrapping or truncating a cell.

    Columns from `first_numeric_column` on are right-aligned.
    """
    from rich import box, console, table

    header, *body = (
        [escape_unprintable(cell).replace("|", r"\|" if markdown else "|") for cell in row]
        for row in rows
    )
    grid = table.Table(*header, box=box.MARKDOWN if markdown else None, pad_edge=markdown)
    for column in grid.columns[
        len(header) if first_numeric_column is None else first_numeric_column :
    ]:
        column.justify = "right"
    for row in body:
        grid.add_row(*row)
    output = io.StringIO()
    console.Console(
        file=output, width=2**20, color_system=None, markup=False, emoji=False, force_jupyter=False
    ).print(grid)
    return "\n".join(filter(None, map(str.rstrip, output.getvalue().splitlines())))


def format_markdown_table(rows: Sequence[Sequence[object]]) -> str:
    return format_table(rows, markdown=True)
