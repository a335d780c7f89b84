"""The forecasts to beat: persistence, a ridge VAR, the stencil and Hankel DMD, each tuned on held-out time."""

import itertools
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from vivjax.viv import linear
from vivjax.viv.examples import Examples, span_modes, time_basis

Forecast = Callable[[Float[np.ndarray, "example sensor history"]], Float[np.ndarray, "example sensor horizon"]]

DELAY_SHARES, RANK_SHARES = (0.2, 1.0), (0.15, 0.4, 1.0)  # Of the history; of the length of a snapshot.
MOST_DELAYS, LONGEST_SNAPSHOT = 24, 400


class Baseline(NamedTuple):
    forecast: Forecast
    validation: Float[np.ndarray, "example sensor horizon"]  # For the latest fold, by a fit that left it out.


def fit(examples: Examples, live: Bool[np.ndarray, " sensor"]) -> dict[str, Baseline]:
    held, basis = examples.folds[0].held, time_basis(examples.history)
    persistence = partial(_persist, examples.future.shape[-1])
    found = {"persistence": Baseline(persistence, persistence(examples.history[held]))}
    for name, tune in ("ridge VAR", linear.tuned_var), ("stencil", linear.tuned_stencil):
        tuned = tune(examples.history @ basis, examples.future, live, examples.folds, False)
        found[name] = Baseline(partial(_filter, tuned.filter, basis), tuned.held_out[held])
    return found | {"Hankel DMD": _tuned_dmd(examples, live)}


def _persist(horizon: int, history: np.ndarray) -> np.ndarray:
    return np.repeat(history[..., -1:], horizon, axis=-1)


def _filter(filter: linear.Filter, basis: np.ndarray, history: np.ndarray) -> np.ndarray:
    return linear.apply(filter, history @ basis)


def _tuned_dmd(examples: Examples, live: np.ndarray) -> Baseline:
    (train, held), history = examples.folds[0], examples.history.shape[-1]
    delays = sorted({max(round(share * min(history, MOST_DELAYS)), min(2, history)) for share in DELAY_SHARES})
    modes = span_modes(examples.history, live)
    trials = {
        choice: _dmd(examples, train, modes, *choice)(examples.history[held])
        for choice in itertools.product(delays, RANK_SHARES)
    }

    def error(choice: tuple[int, float]) -> float:
        return np.log(np.mean((trials[choice] - examples.future[held]) ** 2, axis=(0, 1)) + 1e-12).mean()

    best = min(trials, key=error)
    return Baseline(_dmd(examples, slice(None), modes, *best), trials[best])


def _dmd(examples: Examples, rows: np.ndarray | slice, modes: np.ndarray, delays: int, rank_share: float) -> Forecast:
    """DMD of snapshots that stack the last `delays` frames of the leading span modes."""
    from pydmd import DMD

    modes = modes[:, : LONGEST_SNAPSHOT // delays]
    size, frames = (
        modes.shape[1],
        np.concatenate([examples.history[rows, :, -delays:], examples.future[rows, :, :1]], -1),
    )
    # The triangle of a QR has the same inner products as the snapshots, and so the same DMD, in fewer columns.
    stacked = np.transpose(
        np.linalg.qr((frames.swapaxes(1, 2) @ modes).reshape(len(frames), -1).astype(float), mode="r")
    )
    rank = min(round(rank_share * delays * size), np.linalg.matrix_rank(stacked[:-size], rtol=1e-5))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # On the condition number, which the rank limits.
        dmd = DMD(svd_rank=max(int(rank), 1)).fit(stacked[:-size], stacked[size:])
    growth = (dmd.eigs / np.maximum(abs(dmd.eigs), 1)) ** np.arange(1, examples.future.shape[-1] + 1)[:, None]
    weights = ((growth[:, None] * dmd.modes[-size:]) @ np.linalg.pinv(dmd.modes)).real.astype(np.float32)

    def forecast(history: np.ndarray) -> np.ndarray:
        snapshots = (history[..., -delays:].swapaxes(1, 2) @ modes).reshape(len(history), -1)
        return modes @ (weights @ snapshots.T).T

    return forecast
