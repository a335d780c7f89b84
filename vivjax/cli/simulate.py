"""`vivjax simulate`."""

import argparse
import sys
from typing import Any

import vivjax
from vivjax.cli.parsing import command
from vivjax.errors import InputError


def register(commands: Any) -> None:
    simulators = commands.add_parser("simulate", help="write simulated records")
    kinds = simulators.add_subparsers(required=True, metavar="KIND")
    _add_tower(command(kinds, "tower", "wind-turbine towers", _simulate_tower))
    _add_riser(command(kinds, "riser", "vortex-induced vibration of a riser in a current", _simulate_riser))
    _add_openfast(command(kinds, "openfast", "your own turbine, in OpenFAST and TurbSim", _simulate_openfast))


def _simulate_tower(**options: Any) -> None:
    from vivjax.jobs.simulate import summary

    print(summary(vivjax.simulate_tower(**options)))
    print(f"Records, site.toml, truth.csv and report.html are in {options['out']}")


def _simulate_riser(**options: Any) -> None:
    from vivjax.jobs.simulate_riser import summary

    print(summary(vivjax.simulate_riser(**options)))
    print(f"Records, site.toml and report.html are in {options['out']}")


def _simulate_openfast(**options: Any) -> None:
    result = vivjax.simulate_openfast(progress_bar=sys.stderr.isatty(), **options)
    print(result.summary())
    print(f"The results and report.html are in {options['out']}")
    if result.failures:
        raise InputError(
            f"{options['deck']}: {len(result.failures)} failed, for the reasons in report.html. Check that this "
            "OpenFAST release is the deck's. The same command runs only what is missing."
        )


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


def _add_riser(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR")
    add("--preset", help="ndp (default), towing-tank, deepwater or random; the options below change it")
    add("--count", type=int, help="number of runs of the same riser (default: 1)")
    add("--seed", type=int, help="(default: 0)")
    add("--duration", dest="duration_s", type=float, metavar="SECONDS", help="(default: 500 shedding cycles)")

    add = parser.add_argument_group("structure").add_argument
    add("--length", dest="length_m", type=float, metavar="M")
    add("--diameter", dest="diameter_m", type=float, metavar="M")
    add("--mass", dest="mass_kg_m", type=float, metavar="KG/M", help="with its contents, without the added mass")
    add("--bending", dest="bending_n_m2", type=float, metavar="NM2", help="the stiffness EI")
    add("--tension", dest="tension_n", type=float, metavar="N")
    add("--ends", help="pinned or clamped")
    add("--damping", dest="damping_ratio", type=float, metavar="RATIO", help="of the structure; 0.01 is 1%%")

    add = parser.add_argument_group("current and wake").add_argument
    add("--current", dest="current_m_s", type=float, metavar="M/S", help="at the fastest point")
    add("--shear", type=float, help="share of the speed lost from position 0 to the far end; negative for the reverse")
    add("--turbulence", type=float, help="the speed's standard deviation over its mean")
    add("--gust-cycles", type=float, metavar="CYCLES", help="how long a gust lasts")
    add("--density", dest="density_kg_m3", type=float, metavar="KG/M3")
    add("--strouhal", type=float)
    add("--lift", type=float, help="coefficient of the fluctuating lift")
    add("--drag", type=float, help="coefficient of the fluctuating drag")
    add("--fluid-damping", type=float, metavar="GAMMA")
    add("--wake-noise", type=float, metavar="LEVEL", help="random forcing of the wake")

    sensors = parser.add_argument_group("sensors")
    add = sensors.add_mutually_exclusive_group().add_argument
    add("--sensors", type=int, metavar="N", help="evenly spaced")
    add("--positions", dest="sensors", nargs="+", type=float, metavar="M", help="along the riser")
    add = sensors.add_argument
    add("--directions", help="y (cross-flow, default), x (in-line) or xy")
    add("--quantity", help="displacement, strain or acceleration")
    add("--fs", type=float, metavar="HZ")
    add("--noise", type=float, metavar="SHARE", help="white noise, over the RMS of the motion")
    add("--offset", type=float, metavar="SHARE", help="steady errors, likewise")
    add("--spikes", dest="spike_probability", type=float, metavar="PROBABILITY", help="of an outlier in a sample")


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
