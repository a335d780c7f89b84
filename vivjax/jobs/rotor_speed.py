"""Settle a window's rotor from what was logged of it and what the vibration shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vivjax.jobs.models import TACHOMETER, load_params
from vivjax.modal import tachometer
from vivjax.modal.orders import visibility
from vivjax.modal.rotor import LEAST_TURNS, POINTS, Rotor
from vivjax.modal.spectrum import ROTOR_HZ, Spectrum, transform
from vivjax.modal.speed_tracks import WIDE
from vivjax.records import Window
from vivjax.records.steadiness import IDLING_RPM

LONGEST_S = 900.0  # The tachometer follows speed in sixteenths of what it is given, so longer windows go in pieces.
CLOSE_ENOUGH = 0.5  # A log needs no help if its doubt is under this part of the changes that it shows,
STEADY = 0.002  # or of this part of the speed.
PLAIN = 2.0  # A log whose orders show by this many standard deviations is not questioned.
ALIASES = np.array([1, 2, 3, 1 / 2, 1 / 3])  # A rotor's orders also fit these multiples of its speed.
USUAL_RPM = (6.0, 25.0)


class Speed(NamedTuple):
    rotor: Rotor | None
    rpm: float  # The mean; NaN if nothing was logged and no rotor shows.
    origin: str
    note: str = ""


def rotor_speed(window: Window, spectrum: Spectrum, blades: int, seek: bool) -> Speed:
    if window.rpm is not None:
        return _from_log(window, window.rpm, spectrum, blades, seek)
    if not seek:
        return Speed(None, np.nan, "")
    if found := _from_vibration(window, spectrum, blades, None, tachometer.SURE):
        return _estimated(found, spectrum, "vibration")
    low, high = np.array(tachometer.searched_rates(spectrum, blades) or (np.inf, 0)) * 60 / spectrum.duration_s
    if low < USUAL_RPM[0] and high > USUAL_RPM[1]:
        return Speed(None, np.nan, "no rotor found")
    searched = f"only from {low:.3g} to {high:.3g} rpm" if high else "at no speed"
    return Speed(
        None, np.nan, "no rotor found", f"a rotor could be sought {searched} in a window of this length and rate"
    )


def _estimated(rotor: Rotor, spectrum: Spectrum, origin: str, note: str = "") -> Speed:
    return Speed(rotor, 60 * rotor.rate / spectrum.duration_s, origin, note)


def _from_log(window: Window, rpm: np.ndarray, spectrum: Spectrum, blades: int, seek: bool) -> Speed:
    """Sharpen a rough log, and overrule one that the vibration plainly contradicts: a wrong comb is worse than none."""
    logged, mean = Rotor.from_rpm(rpm, spectrum.duration_s, blades, window.rpm_doubt), float(np.abs(rpm).mean())
    too_few = (
        f"under {LEAST_TURNS} turns in the window, too few to tell rotor orders from modes: give a longer --window"
    )
    speed = Speed(logged, mean, "log", too_few if logged is None and mean > IDLING_RPM else "")
    if not seek:
        return speed
    if logged and logged.doubt > max(CLOSE_ENOUGH * logged.speed.std(), STEADY * logged.rate):
        found = _from_vibration(window, spectrum, blades, logged, tachometer.CONFIRMS)
        if found and abs(found.rate - logged.rate) < 0.02 * logged.rate + 0.5 * logged.doubt:
            return _estimated(found, spectrum, "log and vibration")
    elif logged and visibility(logged, spectrum.coefficients) > PLAIN:
        return speed
    found = _from_vibration(window, spectrum, blades, None, tachometer.BEYOND_DOUBT)
    if found is None:
        return speed
    off = np.abs(found.rate / logged.rate * ALIASES - 1) if logged else np.ones(1)
    if off[0] < 0.03:
        return _estimated(found, spectrum, "log and vibration")
    note = f"the logged {mean:.3g} rpm does not fit the vibration: check the log's clock, time zone and gear ratio"
    return speed if off.min() < 0.03 else _estimated(found, spectrum, "vibration", note)


def _from_vibration(
    window: Window, spectrum: Spectrum, blades: int, logged: Rotor | None, least: float
) -> Rotor | None:
    params, count = load_params(TACHOMETER)[0], int(np.ceil(spectrum.duration_s / LONGEST_S))
    if count == 1:
        return tachometer.estimate_rotor(params, spectrum, blades, logged, least)
    if len(spectrum.coefficients) < count * WIDE:
        return None
    assert window.samples is not None
    rotors = []
    for index, samples in enumerate(np.array_split(window.samples, count)):
        hint = logged and replace(logged, turns=np.array_split(logged.turns, count)[index], doubt=logged.doubt / count)
        rotors.append(
            tachometer.estimate_rotor(
                params, transform(samples, window.fs, (1 / LONGEST_S, ROTOR_HZ)), blades, hint, least
            )
        )
    seen = [each for each in rotors if each]
    if 2 * len(seen) < count:
        return None
    speed = np.concatenate([each.speed if each else np.full(POINTS, np.nan) for each in rotors])
    known = np.flatnonzero(np.isfinite(speed))
    turns = np.cumsum(np.interp(np.arange(len(speed)), known, speed[known])) / POINTS
    return Rotor.from_turns(np.concatenate([[0], turns]), blades, count * float(np.mean([each.doubt for each in seen])))
