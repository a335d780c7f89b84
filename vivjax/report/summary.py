"""What a report needs of a window, and modes as people read them. Nothing here imports Matplotlib, which is slow."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from vivjax.modal.refine import Outcome
from vivjax.modal.spectrum import Spectrum
from vivjax.records import Channel

KEY = ["source", "window_start"]  # The columns that name a window.


class Detail(NamedTuple):
    """A window to draw."""

    source: str
    start: str
    channels: tuple[Channel, ...]
    spectrum: Spectrum
    log_gain: np.ndarray  # The cleaner's.
    outcomes: list[Outcome]


def readable_modes(modes: pd.DataFrame) -> pd.DataFrame:
    """Modes as people read them: numbered, with damping in percent and 95% intervals."""
    key = modes[KEY]
    return key.assign(**{
        "mode": key.groupby(KEY, sort=False).cumcount() + 1,
        "frequency (Hz)": list(map(_interval, modes.frequency_hz, modes.frequency_std_hz)),
        "damping (%)": list(map(_interval, 100 * modes.damping_ratio, 100 * modes.damping_std)),
    })  # fmt: skip


def _interval(value: float, std: float) -> str:
    if not std > 0:
        return f"{value:.4g}"
    places = max(1 - int(np.floor(np.log10(1.96 * std))), 0)
    return f"{value:.{places}f} ± {1.96 * std:.{places}f}"
