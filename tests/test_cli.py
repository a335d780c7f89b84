import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from vivjax.cli import main


def python(code, *arguments):
    """Run code in a fresh interpreter, and return the last line that it prints."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("absent.csv", ["absent.csv", "no such file"]),
        ("bare.npy", ["bare.npy", "--fs"]),
        ("tower.csv --site other.toml", ["tower.csv", "x_99m"]),
        ("tower.csv --site absent.toml", ["absent.toml"]),
        ("bare.npy --fs 20 --band 0.1 4", ["bare.npy", "too short", "--band"]),
        ("tower.csv --band 1 40", ["tower.csv", "--band"]),
        ("tower.csv --band 4 1", ["--band"]),
        ("tower.csv --window 2", ["tower.csv", "--window"]),
        ("tower.csv --quantity force", ["force", "displacement"]),
        ("tower.csv --method guess", ["guess", "refined"]),
        ("tower.csv --model tower.csv", ["tower.csv"]),
        ("tower.csv --out bare.npy", ["bare.npy", "--out"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message_and_exit_2(arguments, named, towers, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(towers / "record_0000.csv", "tower.csv")
    np.save("bare.npy", np.random.default_rng(0).normal(size=(1000, 2)))
    Path("other.toml").write_text('[channels]\nx_99m = { height_m = 99, direction = "x" }\n')
    assert main(["identify", "--out", "out", *arguments.split()]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert all(word in message for word in named), message
    assert not Path("out").exists()


def test_import_and_help_load_no_jax():
    code = """
import contextlib, sys, vivjax, vivjax.cli
with contextlib.suppress(SystemExit):
    vivjax.cli.main(["--help"])
print(sorted({"jax", "pandas", "matplotlib"} & set(sys.modules)))
"""
    assert python(code) == "[]"


def test_identify_changes_no_global_setting(towers, tmp_path):
    code = """
import logging, os, sys, warnings
# What the libraries do to their own settings on import is not ours.
import flax.linen, jax, jraph, matplotlib.figure, pandas, scipy.optimize, scipy.special

def settings():
    root = logging.getLogger()
    return {
        "jax": dict(jax.config.values), "warnings": list(warnings.filters), "environment": dict(os.environ),
        "logging": (root.level, list(root.handlers)), "matplotlib": matplotlib.rcParams.copy().__repr__(),
    }

before = settings()
import vivjax
modes = vivjax.identify(sys.argv[1], sys.argv[3], site=sys.argv[2]).modes
print(len(modes), [name for name, value in settings().items() if value != before[name]])
"""
    assert python(code, towers / "record_0000.csv", towers / "site.toml", tmp_path) == "4 []"
