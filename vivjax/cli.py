"""The `vivjax` command: argument parsing only. Nothing heavy is imported until a command runs."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

import platformdirs

import vivjax
from vivjax.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0 on success and 2 on bad input."""
    parser = _parser()
    known, rest = parser.parse_known_args(arguments)
    options = vars(known)
    run = options.pop("run")
    if run is _train:
        options["overrides"] = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    _configure_process()
    try:
        run(**options)
    except InputError as error:
        print(f"vivjax: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _configure_process() -> None:
    """Settings that a command may make for its own process, and that the library must leave to its caller."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", os.path.join(platformdirs.user_cache_dir("vivjax"), "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    gc.set_threshold(100_000)  # Importing and tracing make millions of objects that live on; scanning them is wasted.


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


def _simulate_tower(**options: Any) -> None:
    from vivjax.jobs.simulate import summary

    print(summary(vivjax.simulate_tower(**options)))
    print(f"Records, site.toml, truth.csv and report.html are in {options['out']}")


def _simulate_openfast(**options: Any) -> None:
    result = vivjax.simulate_openfast(progress_bar=sys.stderr.isatty(), **options)
    print(result.summary())
    print(f"The results and report.html are in {options['out']}")
    if result.failures:
        raise InputError(
            f"{options['deck']}: {len(result.failures)} failed, for the reasons in report.html. Check that this "
            "OpenFAST release is the deck's. The same command runs only what is missing."
        )


def _train(config: str, overrides: list[str]) -> None:
    from vivjax.training.config import load_config

    print(vivjax.train(load_config(config, overrides)).summary())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("vivjax", description="Modal identification of vibrating structures.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_identify(_command(commands, "identify", "find the modes in vibration records", _identify))
    simulators = commands.add_parser("simulate", help="write simulated records with known modes")
    kinds = simulators.add_subparsers(required=True, metavar="KIND")
    _add_tower(_command(kinds, "tower", "wind-turbine towers", _simulate_tower))
    _add_openfast(_command(kinds, "openfast", "your own turbine, in OpenFAST and TurbSim", _simulate_openfast))
    train = _command(commands, "train", "train a model, evaluate it and write a report", _train)
    train.add_argument("--config", required=True, metavar="NAME_OR_FILE[:VARIANT]", help="such as cape_scott:smoke")
    train.epilog = "Override any value with --config.KEY=VALUE, such as --config.data.path='records/*.csv'."
    return parser


def _command(commands: Any, name: str, purpose: str, run: Any) -> argparse.ArgumentParser:
    """Options that are not given are not passed on, so that each default stands once, in the library."""
    parser = commands.add_parser(
        name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    return parser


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
    add("--method", type=str.lower, help="refined (default), or network: quicker, coarser and with no intervals")
    add("--model", metavar="RUN", help="a training run's folder or weights file (default: the shipped weights)")
    add("--cleaner", metavar="RUN", help="the same for the harmonic cleaner")
    add("--variable", metavar="NAME", help="the array to read, where a MAT or NPZ file holds several")


def _add_tower(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR")
    add("--count", type=int, help="number of records, each of another tower (default: 1)")
    add("--seed", type=int, help="(default: 0)")
    add("--heights", dest="heights_m", nargs="+", type=float, metavar="M", help="of the sensors (default: 0 17 47 78)")
    add("--axes", help="xy (default) or xyz")
    add("--fs", type=float, metavar="HZ", help="(default: 20)")
    add("--duration", dest="duration_s", type=float, metavar="SECONDS", help="(default: 600)")
    add("--scale", type=float, help="multiplies every frequency (default: 1)")
    add("--rotor", help="parked (default), turning or mixed")
    add("--blades", type=int, help="(default: 3)")
    add("--high-modes", help="pair (default), families, none or any")
    add("--high-snr", dest="high_snr_db", nargs=2, type=float, metavar=("LOW", "HIGH"), help="in dB (default: 3 35)")
    add("--nuisance", type=float, help="from 0 to 1: gusts, tones, drift and the like (default: 0.5)")


def _add_openfast(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("deck", metavar="DECK", help="a .fst file or its folder, which is only read")
    add("--out", required=True, metavar="DIR", help="a new folder, or that of a run to resume")
    add("--wind", dest="wind_m_s", nargs="+", type=float, metavar="M/S", help="mean speeds (default: 6 9 14)")
    add("--seeds", type=int, help="number of wind fields for each speed (default: 1)")
    add("--seed", type=int, help="another gives other wind fields (default: 0)")
    add("--duration", dest="duration_s", type=float, metavar="SECONDS", help="(default: 600)")
    add("--transient", dest="transient_s", type=float, metavar="SECONDS", help="simulated and dropped (default: 60)")
    add("--fs", type=float, metavar="HZ", help="of the records; the pairs have half (default: 20)")
    add("--heights", dest="heights_m", nargs="+", type=float, metavar="M", help="(default: the deck's gauges)")
    add("--noise", dest="noise_m_s2", type=float, metavar="M/S2", help="rms added to the records (default: 0.0005)")
    add("--rpm", nargs="+", type=float, help="at the start; one, or one for each wind (default: the deck's)")
    add("--pitch", dest="pitch_deg", nargs="+", type=float, metavar="DEG", help="likewise")
    add("--fixed-speed", action="store_true", help="hold that speed and pitch, with no controller")
    add("--controller", metavar="LIBRARY", help="(default: the deck's, or else the rosco package's)")
    add("--no-pairs", dest="pairs", action="store_false", help="skip the standstill runs")
    add("--no-references", dest="references", action="store_false", help="skip the linearisations")
    add("--azimuths", type=int, help="linearisations in one blade passage (default: 6)")
    add("--jobs", type=int, help="cases that run at once (default: one for each core)")
    add("--openfast", metavar="PROGRAM", help="(default: on PATH)")
    add("--turbsim", metavar="PROGRAM", help="(default: beside OpenFAST, or on PATH)")
    add("--turbsim-input", metavar="FILE", help="(default: the one in the deck's folder, or else IEC class B)")
