"""Rotor speed from the vibration alone, and whether a rotor turns at all.

Evenly spaced peaks prove nothing: a cable has them too. A rotor's orders keep phase or wander together, so one speed
history sharpens them all at once. A small network reads how sharp each order of a trial history has become, beside
how it looked before, and gives the probability that the history is a rotor's.
"""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
from jaxtyping import Array, Float

from vivjax.arrays import AnyArray
from vivjax.modal import speed_tracks as tracks
from vivjax.modal.decoder import HIGHEST
from vivjax.modal.rotor import Rotor
from vivjax.modal.spectrum import Spectrum
from vivjax.modal.speed_tracks import NARROW, WIDE

RPM_RANGE = (3.0, 72.0)
LEAST_RATE = 2 * tracks.RESOLUTION  # Bins: closer orders merge in the spectrogram.
TRIALS = 5
PLAIN = (2, 2.5)  # Fewer trials, and their least score: most logs are right, and checking them must be quick.
USUAL_SPREAD = 0.08
SURE = 0.6  # The probability from which a rotor is believed with no other word of it.
CONFIRMS = 0.1  # The same for a history that has the mean speed that was logged.
BEYOND_DOUBT = 0.97  # The same for one that contradicts a log.
DOUBT = 0.1  # The part of the speed's scatter that an estimate is taken to miss.
SIDES = np.array([-32, -15, -7, -3, -1, 0, 1, 2, 4, 8, 16])  # Where the bands round an order start, in bins.


class Trials(NamedTuple):
    rotors: list[Rotor]
    features: Float[np.ndarray, "trial order feature"]  # Padded to `TRIALS`.


class Judge(nn.Module):
    """The logit that a trial is a rotor. Trials see each other, as a rotor's orders also fit a third of its speed."""

    width: int = 32

    @nn.compact
    def __call__(self, features: Float[Array, "*batch trial order feature"]) -> Float[Array, "*batch trial"]:
        identity = self.param("order_identity", nn.initializers.normal(0.3), (features.shape[-2], self.width))
        orders = nn.gelu(nn.Dense(self.width // 2)(nn.gelu(nn.Dense(self.width)(features) + identity)))
        trial = nn.gelu(nn.Dense(2 * self.width)(orders.reshape(*orders.shape[:-2], -1)))
        rivals = jnp.broadcast_to(trial.max(-2, keepdims=True), trial.shape)
        return nn.Dense(1)(nn.gelu(nn.Dense(self.width)(jnp.concatenate([trial, rivals], axis=-1))))[..., 0]


def searched_rates(spectrum: Spectrum, blades: int) -> tuple[float, float] | None:
    """The least and greatest 1P, in bins, that can be sought; None if the window is too short or too slow."""
    lowest, highest = np.array(RPM_RANGE) * spectrum.duration_s / 60
    lowest, highest = max(lowest, LEAST_RATE), min(highest, len(spectrum.coefficients) / (blades + 0.5))
    return (lowest, highest) if highest > 1.2 * lowest and len(spectrum.coefficients) >= WIDE // 2 else None


def trials(spectrum: Spectrum, blades: int, logged: Rotor | None = None, *, plain: bool = False) -> Trials | None:
    """Trial histories, or one round the `logged` mean speed. With `plain`, only those of a rotor that shows plainly."""
    rates = searched_rates(spectrum, blades)
    if rates is None:
        return None
    main = np.concatenate([[1], max(blades, 2) * np.arange(1, 7)])
    orders = np.concatenate([main, [2, main[1] + 1, main[2] - 1]])  # A cable has these too, and a rotor hardly.
    white = tracks.whitened(spectrum.coefficients)
    if logged is None:
        means, spread = tracks.likely_rates(white, main, *rates, *(PLAIN if plain else (TRIALS, -np.inf))), USUAL_SPREAD
    else:
        means, spread = np.array([logged.rate]), np.hypot(logged.doubt, logged.speed.std()) / logged.rate
    if not len(means):
        return None
    level = np.log((np.abs(spectrum.coefficients[: len(white)]) ** 2).sum(1) + 1e-30)
    rotors, features = [], []
    for speed in tracks.follow(white, main, means, spread):
        turns = tracks.rough_turns(speed)
        series = tracks.demodulate(white, orders, turns)
        extra = tracks.lock(series[:, : len(main)], main)
        rotor = Rotor.from_turns(
            turns + np.interp(np.arange(WIDE + 1), np.arange(NARROW) * WIDE / NARROW, extra), blades
        )
        rotors.append(replace(rotor, doubt=DOUBT * rotor.speed.std()))
        features.append(_features(white, level, orders, rotor, series, series * tracks.phasor(orders[:, None] * extra)))
    return Trials(rotors, np.stack(features + features[:1] * (TRIALS - len(features))).astype(np.float32))


def _features(
    white: np.ndarray, level: np.ndarray, orders: np.ndarray, rotor: Rotor, rough: np.ndarray, locked: np.ndarray
) -> np.ndarray:
    """For each order: its profile at a fixed speed, along the rough path and after locking, and its surroundings."""
    index = np.round(orders * rotor.rate).astype(int)[:, None] + np.arange(NARROW) - NARROW // 2
    inside, index = (index > 5) & (index < len(white)), np.clip(index, 0, len(white) - 1)
    fixed = np.abs(white.T[:, index]) ** 2 * inside
    followed, sharp = (
        np.abs(scipy.fft.fftshift(scipy.fft.fft(each, norm="ortho"), -1)) ** 2 for each in (rough, locked)
    )
    strongest = np.argsort(sharp[..., NARROW // 2 - 1 : NARROW // 2 + 2].sum(-1), axis=0)[[-1, -min(2, len(sharp))]]
    leading = np.take_along_axis(sharp, strongest[..., None], axis=0)
    profiles = [_bands(each) for each in (fixed.mean(0), followed.mean(0), sharp.mean(0), *leading)]
    power = (np.abs(locked @ tracks.low_pass(8)) ** 2).sum(0) + 1e-6
    surroundings = _bands(level[index] - np.median(level)) * inside.mean(1, keepdims=True)
    whole = [np.log(rotor.speed.std() / rotor.rate + 1e-4) / 2 + 2, np.log(rotor.rate / 120), np.log(len(sharp))]
    parts = [
        np.log(np.concatenate([*profiles, fixed.mean(0).max(1, keepdims=True)], axis=1) + 0.3) / 2,
        (surroundings - surroundings.mean(1, keepdims=True)) / 2,
        np.stack([surroundings.mean(1) / 4, inside.mean(1), power.std(1) / power.mean(1)], axis=1),
        np.tile(whole, (len(orders), 1)),
    ]
    return np.concatenate(parts, axis=1)


def _bands(values: Float[np.ndarray, "order bin"]) -> Float[np.ndarray, "order band"]:
    return np.add.reduceat(values, SIDES + NARROW // 2, axis=1) / np.diff(SIDES, append=NARROW // 2)


def estimate_rotor(
    params: Any, spectrum: Spectrum, blades: int = 3, logged: Rotor | None = None, least: float = SURE
) -> Rotor | None:
    """The likeliest trial, if its probability is at `least` this."""
    found = trials(spectrum, blades, logged, plain=least >= BEYOND_DOUBT)
    if found is None:
        return None
    chance = np.asarray(probabilities(params, found.features))[: len(found.rotors)]
    return found.rotors[chance.argmax()] if chance.max() >= least else None


@jax.jit
def probabilities(params: Any, features: Float[AnyArray, "*batch trial order feature"]) -> Float[Array, "*batch trial"]:
    with jax.default_matmul_precision(HIGHEST):
        return nn.sigmoid(cast(Array, Judge().apply(params, features)))
