"""`vivjax identify`."""

import argparse
import sys
from typing import Any

import vivjax
from vivjax.cli.parsing import command
from vivjax.errors import InputError

REPORTED_WINDOWS = 2000


def register(commands: Any) -> None:
    _add_identify(command(commands, "identify", "find the modes in vibration records", _identify))


def _identify(**options: Any) -> None:
    defaults: dict[str, Any] = {"progress_bar": sys.stderr.isatty(), "jobs": 0, "most_windows": REPORTED_WINDOWS}
    result = vivjax.identify(**(defaults | options))
    print(result.summary())
    print(f"Tables and report.html are in {options['out']}")
    if result.refused:
        more = len(result.refused) - 1
        raise InputError(result.refused[0] + (f" ({more} more left out: see windows.csv.)" if more else ""))
    if not result.tally.analysed:
        first = result.windows.iloc[0]
        raise InputError(
            f"{first.source}: no window could be analysed ({first.status}). windows.csv says why for each."
        )


def _add_identify(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("records", nargs="+", metavar="RECORD", help="a file, a folder, or a quoted pattern such as 'data/**/*.tdms'")
    add("--out", required=True, metavar="DIR", help="folder for the tables and the report")
    add("--site", metavar="FILE", help="TOML file with the band, the rotor and the channels")
    add("--scada", metavar="FILE", help="rotor speed by time, at any rate up to 10-minute statistics")
    add("--no-rotor-search", dest="seek_rotor", action="store_false", help="do not look for a rotor in the vibration")
    add("--fs", type=float, metavar="HZ", help="sample rate, for a file that does not state it")
    add(
        "--band",
        dest="band_hz",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="in Hz (default: all that is resolved)",
    )
    add("--quantity", type=str.lower, help="acceleration, velocity, displacement or strain, if no unit says")
    add("--window", dest="window_s", type=float, metavar="SECONDS", help="window length (default: 600)")
    add("--method", type=str.lower, help="refined (default); or, with no intervals, network, ssi-cov, ssi-data or fdd")
    add("--model", metavar="RUN", help="a training run's folder or weights file (default: the shipped weights)")
    add("--cleaner", metavar="RUN", help="the same for the harmonic cleaner")
    add("--variable", metavar="NAME", help="the array, sheet or group to read, where a file holds several")
    add("--no-join", dest="join", action="store_false", help="do not join files that continue each other")
    add("--append", action="store_true", help="keep the rows of files that earlier runs into --out analysed")
    add("--jobs", type=int, metavar="N", help="processes on this machine (default: as many as the work is worth)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers; or give its scheduler file")
    add("--progress", dest="progress_bar", action="store_true", help="show progress even when not on a terminal")
