"""A progress bar for a terminal or a notebook. It writes nothing to a pipe or a log file."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

REFRESH_SECONDS = 0.25


@contextmanager
def track_progress(
    description: str, total: float | None, is_enabled: bool = True
) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount, status=None)`, where `status` is shown after the description."""
    is_notebook = "ipykernel" in sys.modules
    if not (is_enabled and total != 0 and (is_notebook or sys.stderr.isatty())):
        yield lambda amount, status=None: None
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    progress = Progress(
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=1 / REFRESH_SECONDS,
        redirect_stdout=sys.stdout.isatty(),  # log lines then appear above the bar
    )
    task, refreshed_at = progress.add_task(escape(description), total=total), -math.inf
    # rich's live display needs ipywidgets in a notebook; an updatable output cell does not.
    cell = is_notebook and sys.modules["IPython.display"].display(progress, display_id=True)

    def advance(amount: float, status: str | None = None) -> None:
        nonlocal refreshed_at
        progress.update(
            task, advance=amount, description=status and escape(f"{description}: {status}")
        )
        if cell and (
            status or progress.finished or time.monotonic() > refreshed_at + REFRESH_SECONDS
        ):
            cell.update(progress)
            refreshed_at = time.monotonic()

    with nullcontext() if is_notebook else progress:
        yield advance
