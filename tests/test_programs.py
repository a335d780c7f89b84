"""Traced programs that are kept on disk."""

import os
import subprocess
import sys
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest

from vivjax import programs

TRACED = []


class Parts(NamedTuple):
    factor: np.ndarray


@programs.kept_jit(static=1, returns=(Parts,))
def factorise(scale, matrices):
    TRACED.append(scale)
    return Parts(jnp.linalg.cholesky(scale * matrices["a"]))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls `factorise` as a new process would, and says whether it was traced."""
    monkeypatch.setenv(programs.FOLDER_VARIABLE, str(tmp_path))

    def call(scale, size=2):
        programs._program.cache_clear()
        TRACED.clear()
        found = factorise(scale, {"a": np.eye(size, dtype=np.float32)})
        np.testing.assert_allclose(found.factor, np.sqrt(scale) * np.eye(size))
        return bool(TRACED)

    return call


def test_only_what_is_new_is_traced(run, monkeypatch):
    assert [run(4), run(4), run(9), run(4, size=3), run(9)] == [True, False, True, True, False]
    monkeypatch.setattr(programs, "_SOURCE", "another release")
    assert run(4)


def test_a_damaged_program_is_replaced(run, tmp_path):
    run(4)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert [run(4), run(4)] == [True, False]


def test_a_folder_that_cannot_be_written_costs_only_time(run, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(programs.FOLDER_VARIABLE, str(tmp_path / "file" / "below"))
    assert [run(4), run(4)] == [True, True]


def test_a_new_process_can_call_lapack_from_a_kept_program(run):
    run(4)
    script = (
        f"import runpy, numpy; names = runpy.run_path({__file__!r}); "
        "print(names['factorise'](4, {'a': numpy.eye(2, dtype='f4')}).factor[0, 0], names['TRACED'])"
    )
    printed = subprocess.run([sys.executable, "-c", script], env=os.environ, capture_output=True, text=True)
    assert printed.stdout.split() == ["2.0", "[]"], printed.stderr
