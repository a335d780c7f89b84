"""Find OpenFAST and TurbSim, and run them."""

import os
import re
import shutil
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path

from vivjax.errors import InputError

INSTALL = "conda install -c conda-forge openfast=4.1"
_LOG_LINES = 12


class RunError(Exception):
    """One case failed, and the others can go on."""


@dataclass(frozen=True)
class Programs:
    """Setting `stop` ends the runs in progress, in whichever thread they are."""

    openfast: Path
    turbsim: Path
    release: str
    stop: threading.Event = field(default_factory=threading.Event)

    def run(self, program: Path, input_file: Path, *products: Path) -> None:
        """Run in the input's folder, with a log beside it. A Fortran STOP exits with 0, so check the products too."""
        log = input_file.with_suffix(".log")
        with log.open("wb") as file:
            process = subprocess.Popen(
                [program, input_file.name],
                cwd=input_file.parent,
                env=os.environ | {"OMP_NUM_THREADS": "1"},  # The cases are what runs in parallel.
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
            )
        while process.poll() is None:
            if self.stop.wait(0.05):
                process.kill()
                process.wait()
        missing = [product.name for product in products if not product.is_file()]
        if process.returncode or missing:
            cause = f"exited with status {process.returncode}" if process.returncode else f"wrote no {missing[0]}"
            raise failure(f"{program.name} {cause}", input_file)


def failure(cause: str, input_file: Path) -> RunError:
    """The cause, with the end of the run's log."""
    log = input_file.with_suffix(".log")
    lines = [line.strip() for line in log.read_text(encoding="utf-8", errors="replace").splitlines() if line.strip()]
    return RunError("\n    ".join([f"{cause}. The end of {log}:", *lines[-_LOG_LINES:]]))


def find_programs(openfast: str | os.PathLike[str] | None, turbsim: str | os.PathLike[str] | None) -> Programs:
    """Each as given or on PATH. TurbSim is first sought beside OpenFAST."""
    solver = _find("openfast", openfast)
    generator = _find("turbsim", turbsim or shutil.which("turbsim", path=solver.parent))
    try:
        banner = subprocess.run([solver, "-v"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{solver}: it does not run ({error}). Install OpenFAST again: {INSTALL}") from error
    release = re.search(rb"OpenFAST-(\S+)", banner)
    if release is None:
        raise InputError(f"{solver}: it does not answer -v as OpenFAST does. Name the right program with --openfast.")
    return Programs(solver, generator, release[1].decode(errors="replace"))


def _find(name: str, given: str | os.PathLike[str] | None) -> Path:
    found = shutil.which(given or name)
    if found is None:
        cause = f"{os.fspath(given)}: no such program" if given else f"{name} is not on PATH"
        raise InputError(f"{cause}. Give its path with --{name}, or install the release that suits the deck: {INSTALL}")
    return Path(found).absolute()
