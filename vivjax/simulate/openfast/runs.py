"""Simulate one case, or linearise one operating point, in a scratch folder."""

import math
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal

from vivjax.records.formats.openfast import binary_series
from vivjax.simulate.openfast import linear, variants, wind
from vivjax.simulate.openfast.deck import AXES, Deck
from vivjax.simulate.openfast.plan import Case, Plan
from vivjax.simulate.openfast.programs import failure

SETTLING_S = 20.0  # In steady wind, before the torque is read or the model linearised.
_FILTER_HALF_SAMPLES = 26  # At the new rate: what a Kaiser filter needs to fall by 80 dB from 0.4 to 0.5 of it.
_FILTER_BETA = 7.9

Outputs = dict[str, np.ndarray]  # OpenFAST's channels by name, at every time step.


class OperatingPoint(NamedTuple):
    wind_m_s: float
    rpm: float
    pitch_deg: float


def simulate_case(plan: Plan, case: Case, folder: Path) -> tuple[pd.DataFrame, dict[str, np.ndarray] | None]:
    """The rotating run as a record and, if pairs are wanted, the arrays of its pair."""
    settings = plan.settings
    end_s = settings.transient_s + settings.duration_s + _FILTER_HALF_SAMPLES / (settings.fs / 2)
    wind.generate(plan.programs, wind.for_case(plan.turbsim, case.wind_m_s, case.seed, end_s), folder)
    deck = variants.turbulent(plan.deck, end_s)
    turning = variants.started_at(deck, case.rpm, case.pitch_deg)
    turning = variants.fixed_speed(turning) if plan.fixed_speed else variants.controlled(turning, plan.controller)
    rotating = _run(plan, turning, folder / "rotating.fst")
    record = _record(plan, rotating, case.seed)
    if not settings.pairs:
        return record, None
    return record, _pair(plan, rotating, _run(plan, variants.standstill(deck), folder / "standstill.fst"))


def linearise(plan: Plan, point: OperatingPoint, folder: Path) -> pd.DataFrame:
    """Open-loop modes over one blade passage. The generator is free unless the records held its speed."""
    turn_s = 60 / point.rpm
    profile = plan.turbsim.number("RefHt"), wind.shear_exponent(plan.turbsim)
    deck = variants.steady(plan.deck, point.wind_m_s, *profile, SETTLING_S + turn_s)
    deck = variants.started_at(variants.linearisable(deck), point.rpm, point.pitch_deg)
    if plan.fixed_speed:
        deck = variants.fixed_speed(deck)
    else:
        held = _run(plan, variants.fixed_speed(deck), folder / "torque.fst")
        shaft_n_m = 1e3 * held["RotTorq"][held["Time"] >= SETTLING_S].mean()
        gearing = deck.elasto.number("GBoxEff") / 100 / deck.elasto.number("GBRatio")
        deck = variants.constant_torque(deck, float(shaft_n_m * gearing))
    count = plan.settings.azimuths
    times_s = [SETTLING_S + turn_s / 3 * index / count for index in range(count)]
    files = [folder / f"linear.{index + 1}.lin" for index in range(count)]
    path = folder / "linear.fst"
    _run(plan, variants.linearised_at(deck, times_s), path, *files)
    try:
        table, rpm = linear.read_modes(files, plan.sensors)
    except Exception as error:  # openfast-io raises this very type for a matrix that is not finite.
        raise failure(f"the linear models are unusable ({' '.join(str(error).split())})", path) from error
    return table.assign(linearised_rpm=rpm)


def resample(samples: np.ndarray, step_s: float, fs: float) -> np.ndarray:
    """From a step of `step_s` to `fs`, with no phase shift. Flat up to 0.4 fs, and 80 dB down from 0.5 fs."""
    ratio = Fraction(fs * step_s).limit_denominator(10_000)
    taps = signal.firwin(
        2 * _FILTER_HALF_SAMPLES * ratio.denominator + 1, 0.9 / ratio.denominator, window=("kaiser", _FILTER_BETA)
    )
    if ratio == 1:  # SciPy would skip the filter.
        return signal.convolve(samples, taps.reshape(-1, *[1] * (samples.ndim - 1)), mode="same")
    return signal.resample_poly(samples, ratio.numerator, ratio.denominator, window=taps, padtype="mean")


def _run(plan: Plan, deck: Deck, path: Path, *products: Path) -> Outputs:
    variants.write(deck, path)
    plan.programs.run(plan.programs.openfast, path, path.with_suffix(".outb"), *products)
    outputs = {name: values for name, (_, values) in binary_series(path.with_suffix(".outb")).items()}
    if outputs["Time"][-1] < deck.main.number("TMax") - 2 * deck.main.number("DT"):
        raise failure(f"OpenFAST stopped early, at {outputs['Time'][-1]:g} s", path)
    if not all(np.isfinite(outputs[name]).all() for name in plan.sensors.outputs):
        raise failure("the simulation diverged; try a shorter DT, or a nearer start with --rpm and --pitch", path)
    return outputs


def _kept(plan: Plan, fs: float) -> np.ndarray:
    """The numbers of the samples at `fs` that follow the transient."""
    return math.floor(plan.settings.transient_s * fs) + np.arange(math.floor(plan.settings.duration_s * fs))


def _accelerations(plan: Plan, outputs: Outputs, fs: float) -> np.ndarray:
    samples = np.column_stack([outputs[name] for name in plan.sensors.outputs])
    return resample(samples, plan.deck.main.number("DT"), fs)[_kept(plan, fs)]


def _operating(plan: Plan, outputs: Outputs, name: str, fs: float) -> np.ndarray:
    """Interpolated, as a filter would ring where the pitch meets its limit."""
    return np.interp(_kept(plan, fs) / fs, outputs["Time"], outputs[name]).astype(np.float32)


def _record(plan: Plan, outputs: Outputs, seed: int) -> pd.DataFrame:
    fs = plan.settings.fs
    samples = _accelerations(plan, outputs, fs)
    samples += plan.settings.noise_m_s2 * np.random.default_rng(seed).standard_normal(samples.shape)
    record = pd.DataFrame(samples.astype(np.float32), columns=plan.sensors.channels)
    record.insert(0, "time", np.arange(len(record)) / fs)
    for column, name in (("rpm", "RotSpeed"), ("wind_m_s", "Wind1VelX"), ("pitch_deg", "BldPitch1")):
        record[column] = _operating(plan, outputs, name, fs)
    return record


def _pair(plan: Plan, rotating: Outputs, standstill: Outputs) -> dict[str, np.ndarray]:
    fs = plan.settings.fs / 2
    both = np.stack([_accelerations(plan, outputs, fs) for outputs in (rotating, standstill)])
    scale = 2.0 ** np.ceil(np.log2(max(np.abs(both).max(), 1e-12) / np.iinfo(np.int16).max))
    counts = np.rint(both / scale).astype(np.int16).reshape(2, -1, len(plan.sensors.heights_m), len(AXES))
    return {
        "rotating": counts[0],
        "standstill": counts[1],
        "scale": np.array(scale),
        "fs": np.array(fs),
        "rpm": _operating(plan, rotating, "RotSpeed", fs),
        "heights_m": np.array(plan.sensors.heights_m),
    }
