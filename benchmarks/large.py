"""Measure the memory and time that a very long record takes, and that a file past the limits takes to be refused.

    python -m benchmarks.large SCRATCH [--hours 24] [--command inspect|identify] [--only NAME...]

Each file is written under SCRATCH, which needs 5 GB for a day, and deleted again. Prints Markdown tables. Linux only.
"""

import argparse
import gzip
import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat
from scipy.signal import lfilter

FS, CHANNELS, WINDOW = 200, 64, 120_000
NAMES = [f"acc{number}" for number in range(CHANNELS)]
START = np.datetime64("2024-01-31", "us")
CAP_BYTES, CAP_S = 2 * 10**9, 20  # For a refusal: of memory that is asked for, and of CPU time.


def blocks(count: int) -> Iterator[np.ndarray]:
    """The same ten minutes [time, channel] again and again: one mode at 1 Hz with 1% damping, in noise."""
    rng, pole = np.random.default_rng(0), np.exp(2 * np.pi * (1j - 0.01) / FS)
    motion = lfilter([1], np.poly([pole, pole.conjugate()]).real, rng.normal(size=WINDOW))
    block = np.outer(motion / motion.std(), rng.normal(size=CHANNELS)) + rng.normal(size=(WINDOW, CHANNELS))
    yield from [block.astype("f4")] * count


def write_parquet(path: Path, count: int) -> None:
    """With a time column, of which one row is lost: the stamps are then held in memory."""
    schema = pa.schema([("time", pa.timestamp("us")), *((name, pa.float32()) for name in NAMES)])
    with pq.ParquetWriter(path, schema, use_dictionary=False, compression="none") as writer:
        for number, block in enumerate(blocks(count)):
            rows = number * WINDOW + np.arange(WINDOW)
            times = START + (rows + (rows > 1000)) * np.timedelta64(10**6 // FS, "us")
            writer.write_table(pa.table([times, *block.T], schema=schema))


def write_hdf5(path: Path, count: int) -> None:
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", (count * WINDOW, CHANNELS), "f4", chunks=(4000, CHANNELS))
        for number, block in enumerate(blocks(count)):
            data[number * WINDOW : (number + 1) * WINDOW] = block


def write_tdms(path: Path, count: int) -> None:
    with TdmsWriter(path) as writer:
        for block in blocks(count):
            channels = zip(NAMES, block.T, strict=True)
            writer.write_segment([ChannelObject("day", *each, {"wf_increment": 1 / FS}) for each in channels])


def write_npy(path: Path, count: int) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, _npy_header(count * WINDOW, CHANNELS))
        for block in blocks(count):
            file.write(block.data)


def _npy_header(*shape: int) -> dict:
    return {"descr": "<f4", "fortran_order": False, "shape": shape}


def _sparse(path: Path, size: int, *shape: int) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, _npy_header(*shape)) if shape else file.write(b"x,y\n1,2\n")
        file.truncate(file.tell() + size)


def _swelling_npz(path: Path) -> None:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.npy", "w") as file,
    ):
        np.lib.format.write_array_header_1_0(file, _npy_header(75 << 20))
        for _ in range(300):
            file.write(bytes(1 << 20))


def _declared(path: Path, **shapes: tuple[int, ...]) -> None:
    with h5py.File(path, "w") as file:
        for name, shape in shapes.items():
            file.create_dataset(name, shape, "f4", chunks=True)


def _stray_cell(path: Path) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    for row in np.random.default_rng(0).normal(size=(100, 2)):
        book.active.append(list(row))
    book.active["XFD1048576"] = "x"
    book.save(path)


LONG = {"day.parquet": write_parquet, "day.h5": write_hdf5, "day.tdms": write_tdms, "day.npy": write_npy}
TOO_LARGE: dict[str, Callable[[Path], object]] = {
    "5 GB.csv": lambda path: _sparse(path, 5 << 30),
    "unpacks to 10 GB.csv.gz": lambda path: path.write_bytes(gzip.compress(b"0,0\n" * 2_500_000) * 1000),
    "one line of 100 MB.csv": lambda path: path.write_bytes(b"1.5," * 25_000_000),
    "2000 channels.npy": lambda path: _sparse(path, 4 * 2000 * 10**6, 10**6, 2000),
    "3e9 samples.npy": lambda path: _sparse(path, 12 * 10**9, 3 * 10**9),
    "swells 200 times.npz": _swelling_npz,
    "swells 1000 times.mat": lambda path: savemat(path, {"a": np.zeros((20 << 20, 2))}, do_compression=True),
    "1e12 samples.h5": lambda path: _declared(path, data=(10**12, 2)),
    "1e9 stamps.h5": lambda path: _declared(path, data=(10**9, 2), time=(10**9,)),
    "a cell in the far corner.xlsx": _stray_cell,
}


def measured(arguments: list[object], capped: bool) -> tuple[int, float, float, str]:
    """A command's exit status, CPU seconds, peak MB and output."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_S, CAP_S))

    # The kernel's own count for a child starts from its parent's size, so the child reports its peak itself.
    code = (
        "import sys, vivjax.cli; status = vivjax.cli.main(); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(status)"
    )
    before = os.times()
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        preexec_fn=cap if capped else None,
    )
    *lines, peak_kib = done.stdout.splitlines() or ["nan"]
    cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    return done.returncode, cpu_s, 1.024e-3 * float(peak_kib), done.stderr.strip() or "\n".join(lines)


def main(scratch: Path, hours: float, command: str, only: list[str]) -> None:
    print("| File | Exit | CPU, s | Peak MB | Said |\n|---|---|---|---|---|")
    for name in only:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            path = Path(folder) / name
            LONG[name](path, round(6 * hours)) if name in LONG else TOO_LARGE[name](path)
            options = ["--out", Path(folder) / "out", "--band", 0.2, 5] if command == "identify" else []
            status, cpu_s, peak_mb, said = measured([command, path, "--fs", FS, *options], name in TOO_LARGE)
        line = next((line for line in said.splitlines() if " windows" in line), said.replace(f"{path}: ", ""))
        print(f"| {name} | {status} | {cpu_s:.1f} | {peak_mb:.0f} | {line[:200]} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--command", choices=["inspect", "identify"], default="inspect")
    parser.add_argument("--only", nargs="+", choices=[*LONG, *TOO_LARGE], default=[*LONG, *TOO_LARGE])
    main(**vars(parser.parse_args()))
