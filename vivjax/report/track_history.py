"""What the report of `track` draws. Nothing here imports Matplotlib, which is slow."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vivjax.monitoring.alarms import Watch
from vivjax.monitoring.normalise import Normalised
from vivjax.monitoring.poles import Grid, Poles
from vivjax.monitoring.scatter import Series
from vivjax.monitoring.tracking import Tracks

if TYPE_CHECKING:
    from vivjax.jobs.track_conditions import Operating
    from vivjax.jobs.track_time import Timeline

MOST_TRACKS = 12


class History(NamedTuple):
    timeline: "Timeline"
    tracks: Tracks
    poles: Poles
    grid: Grid
    fit: Normalised
    operating: "Operating"
    series: Series
    watch: Watch | None
    learn: int
    events: Sequence[int]  # The first window after each.

    def shown(self, values: np.ndarray) -> list[int]:
        """The commonest tracks that have any of these values, from the highest frequency down."""
        counts = np.isfinite(values).sum(axis=0)
        common = np.argsort(-counts, kind="stable")[:MOST_TRACKS]
        return sorted(common[counts[common] > 0], reverse=True)
