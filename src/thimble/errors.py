"""The exception that Thimble raises for invalid input, and helpers for its messages."""

import difflib
from collections.abc import Iterable, Sequence

from thimble.core.text import escape_unprintable


class ThimbleError(Exception):
    """An error that the user can correct. The message names the input, the cause and the remedy."""


def find_closest_match(word: str, choices: Iterable[str]) -> str:
    return "".join(difflib.get_close_matches(word, list(choices), n=1, cutoff=0))


def format_list(items: Sequence[object], max_items: int = 200) -> str:
    """Return one indented line per item, to append to a message."""
    omitted = [f"and {len(items) - max_items} more"] if len(items) > max_items else []
    return "".join(f"\n  {escape_unprintable(line)}" for line in [*items[:max_items], *omitted])
