"""A failure of numba's disk cache costs a compilation, and nothing else."""

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from lapmcm._utils._compiled import _create_dispatcher


def add_one(value):
    if value < 0:
        raise ValueError("negative value")
    return value + 1


def create_dispatcher():
    """Return a dispatcher without compiled code, as in a new process."""
    return _create_dispatcher.__wrapped__(add_one)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(("pattern", "kept_bytes"), [("*.nbi", 0), ("*.nbi", 40), ("*.nbc", 200)])
def test_truncated_cache_is_rewritten(pattern, kept_bytes, cache_directory):
    create_dispatcher()(1)
    (path,) = cache_directory.rglob(pattern)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert create_dispatcher()(1) == 2
    dispatcher = create_dispatcher()
    assert dispatcher(2) == 3
    assert dispatcher.stats.cache_hits


def test_failed_write_is_ignored_and_errors_of_function_are_not(monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", raise_disk_full)
    dispatcher = create_dispatcher()
    assert dispatcher(1) == 2
    with pytest.raises(ValueError, match="negative value"):
        dispatcher(-1)
