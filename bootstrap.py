"""Run vivjax from a checkout, with nothing but Python and pip.

    python3 bootstrap.py demo                 simulate a tower and identify its modes
    python3 bootstrap.py test [PYTEST_ARGS]   run the tests
    python3 bootstrap.py install              only set up the environment

The environment is .venv, or the folder that VIVJAX_VENV names.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("VIVJAX_VENV") or ROOT / ".venv").resolve()
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
DEMO_SEED = "1"  # Two well-split pairs, all 30 dB or more over the noise.


def run(*arguments: str) -> None:
    """Run a module in the environment, and exit with its status if it fails."""
    if status := subprocess.call([str(PYTHON), "-m", *arguments], cwd=ROOT):
        sys.exit(status)


def install() -> None:
    """The stamp is written last, so an interrupted install starts again. So does a moved checkout."""
    recipe = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    wanted = hashlib.sha256(b"\0".join([*recipe, bytes(ROOT)])).hexdigest()
    stamp = VENV / "vivjax-installed"
    if PYTHON.exists() and stamp.is_file() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV}. This takes a minute or two, once.", flush=True)
    # Only a folder that this script made is ever emptied. An environment made by hand keeps its other packages.
    ours = VENV / "made-by-bootstrap"
    if ours.exists() or not VENV.exists():
        venv.create(VENV, clear=True, symlinks=os.name != "nt")
        ours.touch()
    elif not PYTHON.exists():
        venv.create(VENV, symlinks=os.name != "nt")
    # Some systems ship venv without ensurepip; their own pip can install into the environment.
    if subprocess.run([str(PYTHON), "-m", "ensurepip"], capture_output=True).returncode:
        pip = [sys.executable, "-m", "pip", "--python", str(PYTHON)]
    else:
        pip = [str(PYTHON), "-m", "pip"]
    options = ["--quiet", "--disable-pip-version-check", "-c", "constraints.txt", "-e", ".[dev]"]
    if subprocess.call([*pip, "install", *options], cwd=ROOT):
        sys.exit("The install failed, for the reason that pip gives above. Run this command again to retry.")
    stamp.write_text(wanted)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check)
        sys.exit("vivjax needs Python 3.11 or newer.")
    if arguments not in (["demo"], ["install"]) and arguments[:1] != ["test"]:
        print(__doc__)
        sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)
    install()
    if arguments[0] == "demo":
        record = "runs/demo/record"
        run("vivjax", "simulate", "tower", "--seed", DEMO_SEED, "--out", record)
        run("vivjax", "identify", f"{record}/record_0000.csv", "--site", f"{record}/site.toml", "--out", "runs/demo")
    elif arguments[0] == "test":
        # Whole files go to one worker, as their tests share compiled functions.
        run("pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments[1:])


if __name__ == "__main__":
    main(sys.argv[1:])
