"""The ablation study's figure, and how to read its tables."""

import pandas as pd
from matplotlib.figure import Figure

from vivjax.modal.metrics import LEAST_MAC, TOLERANCE
from vivjax.report.figures import FIT, MODE

NOTES = (
    f"A mode is found within {TOLERANCE:.0%} in frequency and at a MAC over {LEAST_MAC:g}. Mistakes are missed and "
    "false modes together. Errors are medians in which a miss is infinite; a dash means that over half were missed.",
    "Scores are the mean ± standard deviation over seeds. The change is an arm's mistakes less those of the reference "
    "above it, seed by seed.",
    "An arm is better or worse in a score where the 95% t interval of that paired change excludes zero. One such "
    "verdict in twenty comes by chance, and with few seeds a small real change gets none.",
)
COLOURS = {"network": FIT, "refined": MODE}


def mistakes_figure(scores: pd.DataFrame) -> Figure:
    """A panel for each group, a row for each arm, and a dot for each seed."""
    arms, groups = list(scores.arm.unique()), scores.groupby("group", sort=False)
    figure = Figure((10.8, 1.2 + 0.35 * len(arms)), label="Mistakes a window of each arm", layout="constrained")
    panels = figure.subplots(1, groups.ngroups, sharey=True, squeeze=False)[0]
    for axes, (group, rows) in zip(panels, groups, strict=True):
        for (method, colour), shift in zip(COLOURS.items(), (-0.15, 0.15), strict=True):
            dots = rows[rows.method == method]
            place = [arms.index(arm) + shift for arm in dots.arm]
            axes.plot(dots.mistakes_per_window, place, "o", color=colour, alpha=0.6, label=method, clip_on=False)
        axes.set(title=group, xlabel="Missed and false modes a window", xlim=(0, None), ylim=(len(arms) - 0.5, -0.5))
        axes.set_yticks(range(len(arms)), arms)
        axes.grid(color="#eceef2")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
