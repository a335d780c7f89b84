"""`vivjax identify`."""

import argparse
import sys
from typing import Any

import vivjax
from vivjax.cli.parsing import command
from vivjax.errors import InputError


def register(commands: Any) -> None:
    _add_identify(command(commands, "identify", "find the modes in vibration records", _identify))


def _identify(**options: Any) -> None:
    result = vivjax.identify(progress_bar=sys.stderr.isatty(), **options)
    print(result.summary())
    print(f"Tables and report.html are in {options['out']}")
    if result.refused:
        more = len(result.refused) - 1
        raise InputError(result.refused[0] + (f" ({more} more left out: see windows.csv.)" if more else ""))
    if not (result.windows.status == "ok").any():
        first = result.windows.iloc[0]
        raise InputError(
            f"{first.source}: no window could be analysed ({first.status}). windows.csv says why for each."
        )


def _add_identify(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "records",
        nargs="+",
        metavar="RECORD",
        help="CSV or text, Parquet, NPY, NPZ, MAT, TDMS, or OpenFAST's .out or .outb",
    )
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
    add("--quantity", type=str.lower, help="acceleration (default), velocity, displacement or strain")
    add("--window", dest="window_s", type=float, metavar="SECONDS", help="window length (default: 600)")
    add("--method", type=str.lower, help="refined (default); or, with no intervals, network, ssi-cov, ssi-data or fdd")
    add("--model", metavar="RUN", help="a training run's folder or weights file (default: the shipped weights)")
    add("--cleaner", metavar="RUN", help="the same for the harmonic cleaner")
    add("--variable", metavar="NAME", help="the array to read, where a MAT or NPZ file holds several")
