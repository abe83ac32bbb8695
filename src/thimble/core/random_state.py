"""Keeping the host's `random` sequence intact. Importing rich, for one, draws from it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_random_state() -> Iterator[None]:
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)
