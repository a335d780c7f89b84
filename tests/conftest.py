import os
import shutil
import tempfile
from pathlib import Path

import pytest


def pytest_configure(config):
    """Give this process, its workers and their subprocesses one set of temporary caches, before JAX is imported."""
    scratch = Path(tempfile.mkdtemp(prefix="vivjax-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(scratch / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    os.environ.setdefault("VIVJAX_PROGRAM_CACHE_DIR", str(scratch / "compiled" / "traced"))
    os.environ.setdefault("MPLCONFIGDIR", str(scratch / "matplotlib"))


@pytest.fixture(scope="session")
def shared():
    """The folder of outside yardsticks (referee, public records), which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"{folder} is missing")
        pytest.skip("needs the referee and the public records in ../shared")
    return folder


@pytest.fixture(scope="session")
def towers(tmp_path_factory):
    """A folder of six parked towers with four clear modes each. Tests share this layout, so that it compiles once."""
    from vivjax.simulate import simulate_tower

    folder = tmp_path_factory.mktemp("towers")
    simulate_tower(folder, count=6, seed=1, high_snr_db=(25, 35), nuisance=0.0)
    return folder
