"""Run things in processes of their own. This one stays small, as a child's peak memory starts from its parent's."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float  # Of all threads and worker processes.
    peak_mb: float  # Of the largest process.
    printed: str = ""


class Failed(Exception):
    """A process ended with an error."""


def python(arguments: Sequence[object], environment: Mapping[str, str] = {}) -> Timing:
    """Time `python ARGUMENTS`. It may keep bytecode, as any installed copy has."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
        process = subprocess.Popen(command, cwd=ROOT, env={**inherited, **environment}, stdout=out, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        out.seek(0), errors.seek(0)
        if process.returncode:
            raise Failed(" ".join(errors.read().strip().splitlines()[-1:]) or f"status {process.returncode}")
        peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Timing(wall_s, usage.ru_utime + usage.ru_stime, peak_mb, out.read())


def call(function: str, arguments: Mapping[str, Any], environment: Mapping[str, str] = {}, times: int = 1) -> Timing:
    """Time the last of some calls of "module:function" in a new process. `printed` is its result, if that is a list."""
    whole = python(["-m", __spec__.name, function, json.dumps(arguments, default=str), times], environment)
    wall_s, cpu_s, result = json.loads(whole.printed.splitlines()[-1])
    return Timing(wall_s, cpu_s, whole.peak_mb, json.dumps(result))


def _call_here(function: str, arguments: str, times: str) -> None:
    module, name = function.split(":")
    for _ in range(int(times)):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        result = getattr(import_module(module), name)(**json.loads(arguments))
    spent = [time.perf_counter() - wall_s, time.process_time() - cpu_s]
    print(json.dumps([*spent, result if isinstance(result, list) else None], default=lambda _: None))


if __name__ == "__main__":
    _call_here(*sys.argv[1:])
