import resource
import signal

import pytest

from thimble.core.cache import DiskCache, MemoryCache, get_or_compute
from thimble.errors import ThimbleError

ITEMS = list(range(300))
EXPECTED = [b"%5000d" % item for item in ITEMS]


def look_up(cache, items=ITEMS):
    """Return the results in order, and how many were computed."""
    computed = []

    def compute(misses):
        computed.extend(misses)
        return (EXPECTED[item] for item in misses)

    results = dict(get_or_compute(cache, items, b"%d".__mod__, compute, bytes, bytes))
    return [results[index] for index in range(len(items))], len(computed)


@pytest.mark.parametrize("on_disk", [True, False])
def test_only_misses_are_computed(tmp_path, on_disk):
    cache = DiskCache(tmp_path / "cache") if on_disk else MemoryCache()
    assert look_up(cache, ITEMS[::3]) == (EXPECTED[::3], 100)
    assert look_up(cache) == (EXPECTED, 200)
    assert look_up(cache) == (EXPECTED, 0)


@pytest.mark.parametrize("fraction", [0, 0.00001, 0.01, 0.5, 0.99])
@pytest.mark.parametrize("fill", [b"", b"\xff"], ids=["truncated", "overwritten"])
def test_damaged_cache_is_rebuilt(tmp_path, fraction, fill):
    cache = DiskCache(tmp_path / "cache")
    look_up(cache)
    content = cache.path.read_bytes()
    kept = int(fraction * len(content))
    cache.path.write_bytes(content[:kept] + fill * (len(content) - kept))
    results, computed_count = look_up(cache)
    assert results == EXPECTED and computed_count > 0
    assert look_up(cache)[0] == EXPECTED
    assert look_up(cache) == (EXPECTED, 0)


def test_full_disk_error_advises_free_space_and_keeps_the_cache(tmp_path):
    cache, limits = DiskCache(tmp_path / "cache"), resource.getrlimit(resource.RLIMIT_FSIZE)
    look_up(cache, ITEMS[:5])
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(ThimbleError, match="free space"):
            look_up(cache)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert look_up(cache, ITEMS[:5]) == (EXPECTED[:5], 0)
