"""Alarms for a mode that is no longer found: it has gone, or has moved too far to be followed.

Each window adds the chance that the baseline gives of finding the mode there, and each sighting takes away ten. So the
sum grows only while the mode is found less than a tenth as often as it should be. No later window is read.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from vivjax.monitoring.alarms import Alarm, cusum
from vivjax.monitoring.normalise import Conditions, familiar
from vivjax.monitoring.poles import Poles, unit_rows

SIGHTING = 10.0
LEAST_MISSED, TIMES_WORST = 48.0, 5.0  # The limit: in sightings, and over the baseline's worst sum.
BINS, LEAST_IN_BIN = 10, 3
MOST_DEAD = 0.2  # Of a mode's energy, in channels that are out.
STEADY, STEADY_COUNT, STEADY_WINDOWS = 0.02, 5, 8  # A pole is steady if 5 of the 8 windows before had one within 2%.


def lost_modes(
    poles: Poles, label: Int[np.ndarray, " pole"], watched: np.ndarray, conditions: Conditions, learn: int
) -> list[Alarm]:
    """An alarm with no size for each time that one of the `watched` tracks is lost."""
    count, plain = len(conditions.values), conditions.values[:, ~conditions.is_bearing]
    usable = _shows_modes(poles, np.isin(label, watched), count) & np.isfinite(conditions.values).all(axis=1)
    usable &= familiar(plain, plain[:learn][usable[:learn]])
    dead, alarms = _dead_channels(poles, count), []
    for track in watched:
        own = label == track
        energy = np.abs(unit_rows(poles.shape[own & (poles.window < learn)])) ** 2
        telling = usable & (dead @ np.quantile(energy, 0.9, axis=0) <= MOST_DEAD)
        window = np.flatnonzero(telling)
        if early := int(np.sum(window < learn)):
            seen = np.isin(window, poles.window[own])
            steps = _chance(seen, conditions.values[window], early) - SIGHTING * seen
            limit = max(TIMES_WORST * cusum(steps[:early]).max(), LEAST_MISSED)
            for raised, onset in window[early:][_losses(steps[early:], limit)]:
                alarms.append(Alarm(int(raised), int(onset), int(track), np.nan, np.nan, False))
    return alarms


def _shows_modes(poles: Poles, tracked: np.ndarray, count: int) -> Bool[np.ndarray, " window"]:
    """Whether a window has a known mode or a steady new one. With neither, it is the measuring that has stopped."""
    shows = np.bincount(poles.window[tracked], minlength=count) > 0
    asked = poles.take(~shows[poles.window])
    apart = np.ptp(poles.log_hz) + 1  # Lays the windows end to end along one axis.
    places = np.sort(apart * poles.window + poles.log_hz)
    before = apart * (asked.window[:, None] - np.arange(1, STEADY_WINDOWS + 1)) + asked.log_hz[:, None]
    near = np.searchsorted(places, before + STEADY) > np.searchsorted(places, before - STEADY)
    shows[asked.window[near.sum(axis=1) >= STEADY_COUNT]] = True
    return shows


def _dead_channels(poles: Poles, count: int) -> Bool[np.ndarray, "window channel"]:
    """Those that are missing, or zero, in every shape of a window."""
    dead = np.ones((count, poles.shape.shape[1]), bool)
    pole, channel = np.nonzero(np.abs(poles.shape) > 0)
    dead[poles.window[pole], channel] = False
    return dead


def _chance(seen: np.ndarray, values: Float[np.ndarray, "window condition"], early: int) -> np.ndarray:
    """How often the first `early` windows had the mode at like values of a condition, for the least favourable one."""
    chance = np.full(len(seen), seen[:early].mean())
    for value in values.T:
        low, high = np.quantile(value[:early], [0.005, 0.995])
        bins = np.digitize(value, np.linspace(low, high, BINS + 1)[1:-1])
        windows, found = (np.bincount(bins[:early], weights, BINS) for weights in (None, seen[:early]))
        chance = np.minimum(chance, np.where(windows >= LEAST_IN_BIN, found / np.maximum(windows, 1), 1)[bins])
    return chance


def _losses(steps: np.ndarray, limit: float) -> Int[np.ndarray, "loss 2"]:
    """Where the sum reaches the limit, and where it last left zero. A mode must be back before it is lost again."""
    losses, start = [], 0
    while ((total := cusum(steps[start:])) >= limit).any():
        raised = int(np.argmax(total >= limit))
        losses.append((start + raised, start + np.flatnonzero(np.r_[0, total[:raised]] == 0)[-1]))
        back = cusum(-steps[start + raised :]) >= limit
        start += raised + (int(back.argmax()) if back.any() else len(back))
    return np.array(losses, int).reshape(-1, 2)
