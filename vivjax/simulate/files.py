"""Simulations as the files that `vivjax identify` reads."""

import csv
import itertools
import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vivjax.errors import InputError
from vivjax.files import begins_with
from vivjax.simulate.simulation import Simulation

# The first line of the site file. It marks the folder's records and truth table as ours to replace.
SIGNATURE = "# Simulated by vivjax."
TRUTH_COLUMNS = ("source", "group", "frequency_hz", "damping_ratio")
OUR_NAMES = re.compile(r"record_\d{4,}\.csv|truth\.csv|site\.toml")


def write_simulations(simulations: Iterable[Simulation], out: str | Path) -> list[Path]:
    """Write `record_0000.csv`, ..., `site.toml` and `truth.csv`, one record at a time; return the records' paths.

    An earlier simulation in the folder is replaced. Any other file is left alone.
    """
    remaining = iter(simulations)
    first = next(remaining, None)
    if first is None:
        raise InputError(f"{out}: there are no simulations to write. Pass at least one.")
    try:
        return _write_folder(first, remaining, Path(out))
    except OSError as error:
        raise InputError(f"{out}: cannot write there ({error.strerror}). Choose another output folder.") from error


def _write_folder(first: Simulation, remaining: Iterable[Simulation], out: Path) -> list[Path]:
    _clear(out)
    site = site_text(first)
    (out / "site.toml").write_text(site, encoding="utf-8")
    paths = []
    with (out / "truth.csv").open("w", newline="", encoding="utf-8") as file:
        truth = csv.writer(file, lineterminator="\n")
        shape_columns = [f"shape_{part}_{channel}" for channel in first.channels for part in ("re", "im")]
        truth.writerow([*TRUTH_COLUMNS, *shape_columns])
        file.flush()
        for index, simulation in enumerate(itertools.chain([first], remaining)):
            if site_text(simulation) != site:
                raise InputError(
                    f"{out}: simulation {index} differs from the first in its channels, band, quantity or rotor, "
                    "and one site file cannot describe both. Write each structure to a folder of its own."
                )
            paths.append(out / f"record_{index:04d}.csv")
            truth.writerows([paths[-1].name, *row] for row in _truth_rows(simulation))
            file.flush()  # So that the record is known for ours, wherever the process dies.
            _write_record(simulation, paths[-1])
    return paths


def _clear(out: Path) -> None:
    """Remove an earlier simulation, whose records would otherwise sit beside a truth table that omits them."""
    out.mkdir(parents=True, exist_ok=True)
    present = [path for path in out.iterdir() if OUR_NAMES.fullmatch(path.name)]
    present.sort(key=lambda path: (path.name == "site.toml", path.name))  # What vouches for the others goes last.
    ours = _earlier_files(out)
    for path in present:
        if path.name not in ours:
            raise InputError(f"{path} exists and is not from a simulation. Move it, or choose another output folder.")
    for path in present:
        path.unlink()


def _earlier_files(out: Path) -> set[str]:
    """The names of an earlier simulation's files. Its truth table lists its records."""
    if not begins_with(out / "site.toml", SIGNATURE):
        return set()
    if not begins_with(out / "truth.csv", ",".join(TRUTH_COLUMNS)):
        return {"site.toml"}
    with (out / "truth.csv").open(encoding="utf-8", errors="replace") as file:
        return {"site.toml", "truth.csv", *(line.partition(",")[0] for line in file)}


def _write_record(simulation: Simulation, path: Path) -> None:
    names, columns = ["time", *simulation.channels], [np.arange(len(simulation.samples)) / simulation.fs]
    columns.extend(simulation.samples.T)
    if simulation.rpm is not None:
        names.append("rpm")
        columns.append(simulation.rpm)
    # Nine digits keep the noise intact on top of a gravity offset; time needs more, as it gives the sample rate.
    formats = ["%.13g"] + ["%.9g"] * (len(names) - 1)
    np.savetxt(path, np.column_stack(columns), fmt=formats, delimiter=",", header=",".join(names), comments="")


def _truth_rows(simulation: Simulation) -> Iterable[list[str | float]]:
    modes = zip(simulation.groups, simulation.frequency_hz, simulation.damping_ratio, simulation.shapes, strict=True)
    for group, frequency_hz, damping_ratio, shape in modes:
        yield [group, frequency_hz, damping_ratio, *np.column_stack([shape.real, shape.imag]).ravel()]


def site_text(simulation: Simulation) -> str:
    lines = [
        SIGNATURE,
        'name = "simulated"',
        f"band_hz = [{simulation.band_hz[0]:.6g}, {simulation.band_hz[1]:.6g}]",
        f'quantity = "{simulation.quantity}"',
    ]
    if simulation.rpm is not None:
        lines += ["", "[rotor]", 'column = "rpm"']
        if simulation.blades not in (None, 3):  # A site has three unless it says otherwise.
            lines.append(f"blades = {simulation.blades}")
    lines += ["", "[channels]"]
    for channel, height_m, direction in zip(
        simulation.channels, simulation.heights_m, simulation.directions, strict=True
    ):
        keys = [] if np.isnan(height_m) else [f"height_m = {height_m:g}"]
        keys += [f'direction = "{direction}"'] if direction else []
        name = channel if re.fullmatch(r"[\w-]+", channel, re.ASCII) else json.dumps(channel)
        lines.append(f"{name} = {{ {', '.join(keys)} }}" if keys else f"{name} = {{}}")
    return "\n".join(lines) + "\n"
