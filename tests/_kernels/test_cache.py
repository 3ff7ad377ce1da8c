"""Compiled kernels on disk: those of this source and machine are found, and no others."""

import logging
import pathlib
from typing import NamedTuple

import numpy as np
import pytest

from pymc_gibbsprior._kernels.compiler import cache
from pymc_gibbsprior._kernels.compiler.jit import entry
from pymc_gibbsprior._kernels.compiler.reference import Pinned


@pytest.fixture(autouse=True)
def folders(monkeypatch, tmp_path, caplog):
    prebuilt, own = tmp_path / "prebuilt", tmp_path / "own"
    for folder in (prebuilt, own):
        folder.mkdir()
    monkeypatch.setattr(cache, "_PREBUILT", prebuilt)
    monkeypatch.setattr(cache, "_own_folder", lambda: [own])
    caplog.set_level(logging.WARNING, "pymc_gibbsprior")
    cache._explain_the_wait.cache_clear()
    return prebuilt, own


def release(number):
    """Return a kernel as a new process would. All have one name and one bytecode."""
    names = {"__name__": __name__, "NUMBER": number}
    exec("def kernel(): return NUMBER", names)
    cache._explain_the_wait.cache_clear()
    return entry(names["kernel"])


def test_a_later_process_loads_the_code_and_says_nothing(caplog):
    assert release(1)() == 1
    assert "installed without prebuilt code. The result is kept" in caplog.text
    assert release(2)() == 1
    assert len(caplog.records) == 1


def test_prebuilt_code_is_loaded_where_nothing_can_be_written(folders, monkeypatch, caplog):
    release(1)()
    for path in folders[1].iterdir():
        path.rename(folders[0] / path.name)
    monkeypatch.setattr(cache, "_own_folder", list)
    caplog.clear()
    assert release(2)() == 1
    assert not caplog.records

    monkeypatch.setattr("numba.__version__", "0.1")
    first, second = release(2), entry(lambda: 3)
    assert (first(), second()) == (2, 3)
    [message] = caplog.messages
    assert "is for another processor, Python or Numba. To keep the result, set NUMBA" in message


def test_no_old_kernel_outlives_an_upgrade_and_a_full_disk_loses_no_fit(folders, monkeypatch):
    def write_some(path, data):
        path.write_text("half")
        raise OSError("No space left on device")

    release(1)()
    monkeypatch.setattr(cache, "SOURCE_DIGEST", "upgraded")
    with monkeypatch.context() as full:
        full.setattr(pathlib.Path, "write_bytes", write_some)
        assert release(2)() == 2
    assert release(2)() == 2
    assert [path.name.split(".")[0] for path in folders[1].iterdir()] == ["upgraded"]


class State(NamedTuple):
    values: np.ndarray


def second_value(state):
    return state.values[1]


def test_a_state_of_other_types_has_its_own_code():
    for dtype in (np.float64, np.uint8):
        assert entry(second_value)(Pinned(State(np.arange(2, 20, dtype=dtype)))) == 3


def test_the_digest_follows_the_code_and_not_its_comments():
    plain = cache.code_digest(["def f(x):\n    return x + 1\n"])
    commented = '"""A."""\n\ndef f(x):\n    """B."""\n    return x + 1  # c\n'
    assert cache.code_digest([commented]) == plain
    assert cache.code_digest(["def f(x):\n    return x + 2\n"]) != plain
