"""Follow the modes through time, and name them.

What the modes look like is learnt from the first windows alone. Beyond those, a pole's label depends only on its own
window and earlier ones.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from vivjax.monitoring import association, nacelle
from vivjax.monitoring.association import Links, Template
from vivjax.monitoring.discovery import LEAST_POLES, LEAST_WIDTH, Family, discover
from vivjax.monitoring.poles import Poles, robust_std, trailing, unit_rows

RECENT_POLES = 9
PASSES = 2
MOST_CHANNELS = 48  # The strongest tell modes apart as well as hundreds do.
NAMING_WINDOWS = tuple(2**power for power in range(3, 11))


class Tracks(NamedTuple):
    """In order of frequency."""

    label: Int[np.ndarray, " pole"]  # -1 for a stray.
    names: list[str]


def find_tracks(poles: Poles, axis: Float[np.ndarray, " channel"], learn: int) -> Tracks:
    """Learn the modes from the first `learn` windows and follow them. Modes that show only later get tracks too."""
    early = poles.window < learn
    useful = _useful_channels(poles.shape[early])
    poles, axis = poles._replace(shape=poles.shape[:, useful]), axis[useful]
    label = follow(poles, discover(poles.take(early), learn), learn)
    if (left := np.flatnonzero(~early & (label < 0))).size:
        windows = int(poles.window[-1]) + 1
        late = follow(poles.take(left), discover(poles.take(left), windows - learn), windows)
        late[np.isin(late, _leftovers(poles, label, left, late, windows - learn))] = -1
        label[left] = np.where(late < 0, -1, late + label.max() + 1)
    found = sorted(np.unique(label[label >= 0]), key=lambda track: np.median(poles.log_hz[label == track]))
    rank = np.full(label.max() + 2, -1)
    rank[found] = np.arange(len(found))
    return Tracks(rank[label], _names(poles, rank[label], axis, learn))


def _leftovers(poles: Poles, label: np.ndarray, left: np.ndarray, late: np.ndarray, windows: int) -> list[int]:
    """The late modes that are only the occasional odd poles of a known one."""
    known = [np.quantile(poles.log_hz[label == track], [0.02, 0.98]) for track in np.unique(label[label >= 0])]
    modes, counts = np.unique(late[late >= 0], return_counts=True)
    centres = {mode: np.median(poles.log_hz[left[late == mode]]) for mode in modes[counts < 0.3 * windows]}
    return [mode for mode, centre in centres.items() if any(low < centre < high for low, high in known)]


def _useful_channels(shape: np.ndarray) -> np.ndarray:
    known = ~np.isnan(shape)
    usual = np.flatnonzero(2 * known.sum(axis=0) > known.any(axis=1).sum())
    energy = (np.abs(unit_rows(shape[:, usual])) ** 2).sum(axis=0)
    return np.sort(usual[np.argsort(-energy, kind="stable")[:MOST_CHANNELS]])


def follow(poles: Poles, family: Family, learn: int) -> Int[np.ndarray, " pole"]:
    """The mode of each pole, or -1. Each pass expects a mode where the pass before saw it in earlier windows."""
    count = len(poles.window)
    if not family.templates:
        return np.full(count, -1)
    links = association.link(poles, family.templates, family.strays)
    links = links._replace(slot=poles.window[links.pole] * len(family.mode) + family.mode[links.template])
    usual = association.frequency_density(poles, family.templates, links)
    label = association.decide(links, links.prior_odds * usual, count)
    mode = np.r_[family.mode, -1]
    for _ in range(PASSES):
        odds = links.prior_odds.copy()
        for index, template in enumerate(family.templates):
            rows = np.flatnonzero(links.template == index)
            own = np.flatnonzero(mode[label] == mode[index])
            recent = _recent_density(poles, links.take(rows), template, own, label < 0, learn)
            odds[rows] *= (usual[rows] + recent) / 2
        label = association.decide(links, odds, count)
    return mode[label]


def _recent_density(
    poles: Poles, links: Links, template: Template, own: np.ndarray, free: np.ndarray, learn: int
) -> np.ndarray:
    """The density round the median of the mode's last poles, where those agree with each other.

    In a window without the mode, the nearest free pole of its shape stands in. So a mode that leaps is found again once
    it has stayed in its new place for five windows, and a lone stray moves nothing.
    """
    spare = links.pole[free[links.pole] & (links.shape_ratio > 0.5) & ~poles.on_order[links.pole]]
    seen = np.r_[own, spare[np.argsort(np.abs(poles.log_hz[spare] - template.centre), kind="stable")]]
    seen = seen[association.firsts(poles.window[seen])]
    last = trailing(np.r_[template.centre, poles.log_hz[seen]], RECENT_POLES, template.centre)
    centre = np.median(last, axis=1)
    centre[np.median(np.abs(last - centre[:, None]), axis=1) > 2 * template.width] = template.centre
    deviation = poles.log_hz[links.pole] - centre[np.searchsorted(poles.window[seen], poles.window[links.pole])]
    width = robust_std(deviation[np.isin(links.pole, own) & (poles.window[links.pole] < learn)])
    return association.student(deviation, np.fmax(width, LEAST_WIDTH) * links.stretch)


def _names(poles: Poles, label: np.ndarray, axis: np.ndarray, learn: int) -> list[str]:
    """A direction and the frequency at first sight, such as `fore-aft 0.318 Hz`.

    First sight is settled on the shortest of a fixed series of leading stretches that shows the mode, which is why
    appending windows changes no name.
    """
    count, sighting = label.max() + 1, dict[int, np.ndarray]()
    for windows in NAMING_WINDOWS:
        if windows <= poles.window[-1] + 1 and len(sighting) < count:
            head = poles.take(np.flatnonzero(poles.window < windows))
            then = follow(head, discover(head, windows), windows)
            for rows in (np.flatnonzero(then == mode) for mode in np.unique(then[then >= 0])):
                votes = np.bincount(label[rows] + 1)
                if votes.argmax() > 0 and votes.max() > 0.7 * len(rows):
                    sighting.setdefault(int(votes.argmax()) - 1, rows)
    for track in range(count):
        sighting.setdefault(track, np.flatnonzero(label == track))
    names: dict[int, str] = {}
    for track, rows in sighting.items():  # The earlier sighting keeps the plain name.
        own = np.flatnonzero(label == track)
        kind = nacelle.direction(poles.shape[own[: max(np.sum(poles.window[own] < learn), 100)]], axis)
        hz = np.exp(np.median(poles.log_hz[rows[:LEAST_POLES]]))
        name = f"{kind} {hz:.{max(2 - int(np.floor(np.log10(hz / 0.9995))), 0)}f} Hz"
        twins = sum(other.startswith(name) for other in names.values())
        names[track] = f"{name} ({twins + 1})" if twins else name
    return [names[track] for track in range(count)]
