"""Settle a window's rotor from what was logged of it and what the vibration shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vivjax.jobs.models import TACHOMETER, load_params
from vivjax.modal import tachometer
from vivjax.modal.rotor import POINTS, Rotor
from vivjax.modal.spectrum import Spectrum, transform
from vivjax.records import Window

LONGEST_S = 900.0  # The tachometer follows speed in sixteenths of what it is given, so longer windows go in pieces.
CLOSE_ENOUGH = 0.5  # A log needs no help if its doubt is under this part of the changes that it shows,
STEADY = 0.002  # or of this part of the speed.


class Speed(NamedTuple):
    rotor: Rotor | None
    rpm: float  # The mean; NaN if nothing was logged and no rotor shows.
    origin: str
    note: str = ""


def rotor_speed(window: Window, spectrum: Spectrum, blades: int, seek: bool) -> Speed:
    def estimated(rotor: Rotor, origin: str, note: str = "") -> Speed:
        return Speed(rotor, 60 * rotor.rate / spectrum.duration_s, origin, note)

    if window.rpm is None:
        found = _from_vibration(window, spectrum, blades, None) if seek else None
        return estimated(found, "vibration") if found else Speed(None, np.nan, "no rotor found" if seek else "")
    logged = Rotor.from_rpm(window.rpm, spectrum.duration_s, blades, window.rpm_doubt)
    speed = Speed(logged, float(window.rpm.mean()), "log")
    if not (seek and logged) or logged.doubt < max(CLOSE_ENOUGH * logged.speed.std(), STEADY * logged.rate):
        return speed
    allowed = 0.02 * logged.rate + 0.5 * logged.doubt
    for hint in logged, None:
        found = _from_vibration(window, spectrum, blades, hint)
        if found and abs(found.rate - logged.rate) < allowed:
            return estimated(found, "log and vibration")
    if found and abs(np.log(found.rate / logged.rate)) < np.log(1.6):  # Further off, it is another order's.
        note = f"the logged {speed.rpm:.3g} rpm does not fit the vibration: check the log's clock and time zone"
        return estimated(found, "vibration", note)
    return speed


def _from_vibration(window: Window, spectrum: Spectrum, blades: int, logged: Rotor | None) -> Rotor | None:
    params, count = load_params(TACHOMETER)[0], int(np.ceil(spectrum.duration_s / LONGEST_S))
    if count == 1:
        return tachometer.estimate_rotor(params, spectrum, blades, logged)
    assert window.samples is not None
    rotors = []
    for index, samples in enumerate(np.array_split(window.samples, count)):
        hint = logged and replace(logged, turns=np.array_split(logged.turns, count)[index], doubt=logged.doubt / count)
        rotors.append(tachometer.estimate_rotor(params, transform(samples, window.fs, spectrum.band_hz), blades, hint))
    seen = [each for each in rotors if each]
    if 2 * len(seen) < count:
        return None
    speed = np.concatenate([each.speed if each else np.full(POINTS, np.nan) for each in rotors])
    known = np.flatnonzero(np.isfinite(speed))
    turns = np.cumsum(np.interp(np.arange(len(speed)), known, speed[known])) / POINTS
    return Rotor.from_turns(np.concatenate([[0], turns]), blades, count * float(np.mean([each.doubt for each in seen])))
