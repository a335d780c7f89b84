"""Learn which modes there are: seed them where poles crowd, fit them together, and keep those that stand out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import gaussian_filter1d

from vivjax.monitoring import association
from vivjax.monitoring.association import Links, Strays, Template
from vivjax.monitoring.poles import Poles, paired_mac, relative_variance, unit_rows

LEAST_PRESENCE, LEAST_POLES = 0.05, 5
LEAST_WIDTH, SEED_WIDTH, MOST_WIDTH = 0.001, 0.007, 0.04
MOST_POLES, MOST_SEED_POLES = 8000, 1200  # More would cost time and change nothing.
MOST_ROUNDS, STEPS = 10, 12
SAME_MODE_REACH = 0.15


class Family(NamedTuple):
    """The modes of a structure. One that moves with the operating state may need a template for each state."""

    templates: list[Template]
    mode: Int[np.ndarray, " template"]
    strays: Strays


class _Fit(NamedTuple):
    templates: list[Template]
    strays: Strays
    label: Int[np.ndarray, " pole"]
    gain: Float[np.ndarray, " template"]  # Of the log likelihood, over calling its poles strays.


def discover(poles: Poles, windows: int) -> Family:
    """Find the modes among the poles of this many windows, some of which may have none."""
    poles, windows = _thinned(poles, windows)
    fit = _Fit([], _strays(poles, np.ones(len(poles.window)), windows), np.full(len(poles.window), -1), np.zeros(0))
    tried = np.zeros(len(poles.window), bool)
    for _ in range(MOST_ROUNDS):
        seeds, used = _seeds(poles, np.flatnonzero((fit.label < 0) & ~tried), windows)
        if not seeds:
            break
        before = len(fit.templates)
        fit = _fit(poles, fit.templates + seeds, fit.strays, windows)
        while not all(kept := _standing(poles, fit, windows)):
            fit = _fit(
                poles, [each for each, keep in zip(fit.templates, kept, strict=True) if keep], fit.strays, windows
            )
        if len(fit.templates) <= before:
            tried[used] = True
    return Family(fit.templates, _same_modes(poles, fit, windows), fit.strays)


def _thinned(poles: Poles, windows: int) -> tuple[Poles, int]:
    share = min(max(MOST_POLES / max(len(poles.window), 1), 300 / windows), 1.0)
    kept = poles.take(poles.window * (np.sqrt(5) - 1) / 2 % 1 < share)  # Even in time, and in step with no daily cycle.
    return kept, round(share * windows)


def _least_count(windows: int) -> float:
    return max(LEAST_POLES, LEAST_PRESENCE * windows)


def _seeds(poles: Poles, free: np.ndarray, windows: int) -> tuple[list[Template], list[int]]:
    """A template at each crowd of free poles, one to a neighbourhood, and the poles that made them."""
    stride = -(-len(free) // MOST_SEED_POLES) or 1
    rows = free[np.random.default_rng(0).permutation(len(free))[::stride]]
    log_hz, unit = poles.log_hz[rows], unit_rows(poles.shape[rows])
    blank = np.count_nonzero(unit, axis=1) == 0
    alike = np.where(blank[:, None] | blank, 1.0, np.abs(unit.conj() @ unit.T) ** 4)
    alike *= np.exp(-0.5 * ((log_hz[:, None] - log_hz) / SEED_WIDTH) ** 2)
    crowd, seeds, used = stride * alike.sum(axis=1), [], []
    while len(rows) and crowd.max() > max(2.0, 0.2 * _least_count(windows)):
        best = int(crowd.argmax())
        start = Template(log_hz[best], SEED_WIDTH, np.nan, 0.3, np.zeros((0, 0)), np.nan, 1.0)
        seeds.append(_updated(start, poles.take(rows), alike[best], windows)._replace(width=SEED_WIDTH, presence=0.3))
        used += list(free[np.abs(poles.log_hz[free] - log_hz[best]) < 2 * SEED_WIDTH])
        crowd[np.abs(log_hz - log_hz[best]) < 0.08] = 0
    return seeds, used


def _fit(poles: Poles, templates: list[Template], strays: Strays, windows: int) -> _Fit:
    """Expectation-maximisation."""
    count = len(poles.window)
    if not templates:
        return _Fit([], _strays(poles, np.ones(count), windows), np.full(count, -1), np.zeros(0))
    for _ in range(STEPS):
        links, odds = _odds(poles, templates, strays)
        weight = association.share(links, odds)
        own = [links.template == index for index in range(len(templates))]
        templates = [
            _updated(each, poles.take(links.pole[rows]), weight[rows], windows)
            for each, rows in zip(templates, own, strict=True)
        ]
        strays = _strays(poles, 1 - np.bincount(links.pole, weight, count), windows)
    links, odds = _odds(poles, templates, strays)
    label = association.decide(links, odds, count)
    gain = np.bincount(links.template, np.log1p(odds) * (label[links.pole] == links.template), len(templates))
    return _Fit(templates, strays, label, gain + windows * np.log1p([-each.presence for each in templates]))


def _odds(poles: Poles, templates: Sequence[Template], strays: Strays) -> tuple[Links, np.ndarray]:
    links = association.link(poles, templates, strays, widths=2 * association.GATE)
    return links, links.prior_odds * association.frequency_density(poles, templates, links)


def _updated(old: Template, poles: Poles, weight: np.ndarray, windows: int) -> Template:
    total, dof = weight.sum() + 1e-9, association.TAIL_DOF
    stated = poles.relative_std[(weight > 0.3) & (poles.relative_std > 0)]
    typical_std = float(np.median(stated)) if len(stated) else np.nan
    precision = 2 / (1 + relative_variance(poles.relative_std, typical_std))
    deviation = poles.log_hz - old.centre
    pull = weight * precision * (dof + 1) / (dof + precision * (deviation / old.width) ** 2)
    move = pull @ deviation / (pull.sum() + 1e-9)
    # A few poles may agree by chance, so the width starts from one imagined pole a seed's width away.
    width = max(np.sqrt((pull @ (deviation - move) ** 2 + SEED_WIDTH**2) / (total + 1)), LEAST_WIDTH)
    unit, channels = unit_rows(poles.shape), poles.shape.shape[1]
    scatter = (unit.T * weight) @ unit.conj() / total + (0.002 + 0.5 / (total + 1)) * np.eye(channels) / max(
        channels, 1
    )
    presence = float(np.clip(total / (windows + 1), 1e-3, 0.95))
    return Template(old.centre + move, width, typical_std, presence, scatter, *_damping(poles.log_damping, weight))


def _damping(log_damping: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    known = np.isfinite(log_damping)
    total = weight[known].sum()
    if total < 1:
        return np.nan, 1.0
    mean = weight[known] @ log_damping[known] / total
    return mean, float(np.sqrt(0.01 + (weight[known] @ (log_damping[known] - mean) ** 2 + 0.5) / (total + 1)))


def _strays(poles: Poles, weight: np.ndarray, windows: int) -> Strays:
    """Smoothed over 10% of frequency, so that a mode must stand out from the strays round it."""
    step, span = 0.02, poles.log_hz if len(weight) else np.zeros(1)
    edges = np.arange(span.min() - 0.5, span.max() + 0.5, step)
    counts = gaussian_filter1d(np.histogram(poles.log_hz, edges, weights=weight)[0].astype(float), 0.1 / step)
    return Strays(edges[:-1] + step / 2, 0.05 + counts / (step * windows))


def _standing(poles: Poles, fit: _Fit, windows: int) -> np.ndarray:
    """Which templates are modes: frequent, narrow, beyond chance, and no occasional double of another."""
    counts = np.bincount(fit.label[fit.label >= 0], minlength=len(fit.templates))
    kept: np.ndarray = (counts >= _least_count(windows)) & (fit.gain > 5 + 2 * np.log(windows))
    kept &= np.array([each.width < MOST_WIDTH for each in fit.templates], bool)
    for weak, strong in np.argwhere(kept[:, None] & kept & (counts[:, None] < 0.5 * counts)):
        one, other = fit.templates[weak], fit.templates[strong]
        if abs(one.centre - other.centre) < 2 * np.hypot(one.width, other.width):
            left, right = (unit_rows(poles.shape[rows]) for rows in _together(poles, fit.label, weak, strong))
            if len(left) > 0.3 * counts[weak] and left.any() and np.median(paired_mac(left, right)) > 0.7:
                kept[weak] = False
    return kept


def _together(poles: Poles, label: np.ndarray, one: int, other: int) -> tuple[np.ndarray, np.ndarray]:
    """The poles of two templates in the windows that have both."""
    left, right = np.flatnonzero(label == one), np.flatnonzero(label == other)
    _, in_left, in_right = np.intersect1d(poles.window[left], poles.window[right], return_indices=True)
    return left[in_left], right[in_right]


def _same_modes(poles: Poles, fit: _Fit, windows: int) -> np.ndarray:
    """Near templates of one shape that shun each other's windows are one mode in two states."""
    mode = np.arange(len(fit.templates))
    for one, other in zip(*np.triu_indices(len(mode), 1), strict=True):
        left, right = fit.templates[one], fit.templates[other]
        if abs(left.centre - right.centre) < SAME_MODE_REACH and _similarity(left.scatter, right.scatter) > 0.8:
            label = np.r_[mode, -1][fit.label]
            by_chance = np.sum(label == mode[one]) * np.sum(label == mode[other]) / windows
            if by_chance > 3 and len(_together(poles, label, mode[one], mode[other])[0]) < 0.25 * by_chance:
                mode[mode == mode[other]] = mode[one]
    return np.unique(mode, return_inverse=True)[1]


def _similarity(left: np.ndarray, right: np.ndarray) -> float:
    """The MAC, carried over to clouds of shapes."""
    return float(np.vdot(left, right).real / (np.linalg.norm(left) * np.linalg.norm(right))) if left.size else 1.0
