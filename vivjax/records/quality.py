"""Find faulty measurements, and repair those that can be repaired without bias."""

from collections.abc import Sequence

import numpy as np

_SENTINELS = np.array(
    [99.99, 999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 9999.99, 32767, 32768, 65535, 99999, 999999]
)
_OVERFLOW = 1e30  # Loggers and NetCDF mark missing values with numbers near the largest float32.
# Interpolation loses at most the power of what it fills, and these shares are far below the scatter of any estimate.
_MOST_MISSING = 0.01
_LONGEST_HOLE = 0.001
# Coarsely quantised channels repeat values too, but not for so long.
_STUCK_SHARE, _STUCK_SAMPLES = 0.02, 50
SPARSEST = 9  # Rows to a value. A slower channel is not worth the band that it would cost the others.
_SPIKE_SPANS = 1.5  # In spans of the central 98% of the samples: 9 standard deviations from the mean of Gaussian noise.
_PLAIN_RANGE = 10  # In standard deviations. A channel within it has no spike.
_LONGEST_SPIKE = 3
_RAIL_WIDTHS = np.array([5e-3, 1e-6])  # Of the range. A saturated sensor has a little noise, a converter none.
# A steady sine lingers at its extremes too: 2.4 times as long as just inside them, and up to 4 once it is sampled.
_RAIL_PILE = 5
_ODD_LEVEL = 100  # Times the next channel's. No mode shape has one sensor stand out so far.
_SINE_SHARE = 0.999
_MOST_CLIPPED = 0.005  # At twice this share, the distortion shows as false modes of simulated towers.


def blank_sentinels(values: np.ndarray) -> None:
    """Set infinities and loggers' marks for "no value" to NaN, in place, in unscaled `values` [channel, time]."""
    ordinary = (values.min(axis=1) > -99) & (values.max(axis=1) < 99)
    for index in np.flatnonzero(~ordinary):
        series = values[index]
        series[np.abs(series) > _OVERFLOW] = np.nan
        marked = np.isin(np.abs(series).astype(np.float32), _SENTINELS.astype(np.float32))
        rest = series[~marked & ~np.isnan(series)]
        if len(rest):  # In a channel of raw counts, -999 may be a measurement.
            low, high = rest.min(), rest.max()
            marked &= (series < low - (high - low) / 2) | (series > high + (high - low) / 2)
        series[marked] = np.nan


def longest_run(flags: np.ndarray) -> int:
    """The most consecutive true values."""
    return int(np.diff(np.flatnonzero(np.concatenate([[True], ~flags, [True]]))).max()) - 1


def runs(flags: np.ndarray) -> np.ndarray:
    """Start and stop of each run of true values: [run, 2]."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def can_fill(missing: np.ndarray) -> bool:
    return missing.sum() <= max(1, _MOST_MISSING * len(missing)) and longest_run(missing) <= _longest_hole(len(missing))


def _longest_hole(count: int) -> float:
    return max(_LONGEST_SPIKE, _LONGEST_HOLE * count)


def without_ragged_ends(missing: np.ndarray, share: float) -> slice:
    """The samples of `missing` [channel, time] to keep, so that no channel is lost to a hole in the outer `share`."""
    count = missing.shape[1]
    first, stop = 0, count
    for flags in missing[missing.any(axis=1)]:
        holes = runs(flags)
        holes = holes[holes[:, 1] - holes[:, 0] > _longest_hole((1 - 2 * share) * count)]
        start = max(holes[holes[:, 1] <= share * count, 1], default=0)
        end = min(holes[holes[:, 0] >= (1 - share) * count, 0], default=count)
        if not can_fill(flags) and can_fill(flags[start:end]):
            first, stop = max(first, int(start)), min(stop, int(end))
    return slice(first, stop)


def fill(series: np.ndarray, missing: np.ndarray) -> None:
    series[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), series[~missing])


def bridge(series: np.ndarray) -> np.ndarray:
    """Interpolate over blanks, sentinels and spikes in place, and return where they were."""
    blank_sentinels(series[None])
    missing = np.isnan(series)
    if not missing.all():
        fill(series, missing)
        if (spikes := _spikes(series)) is not None:
            fill(series, missing := missing | spikes)
    return missing


def check_channels(values: np.ndarray, names: Sequence[str], lost: np.ndarray) -> tuple[list[int], list[str]]:
    """Repair `values` [channel, time] in place, and return the channels worth keeping and a note of each action.

    `lost` [time] marks the samples that all channels lack, which the caller reports.
    """
    kept: list[int] = []
    notes = []
    for index, (series, name) in enumerate(zip(values, names, strict=True)):
        repairs: list[str] = []
        fault = _repair(series, lost, repairs) or _lifeless(series)
        clipped = 0 if fault else _clipped(series)
        clipping = f"clipped in {clipped} of {len(series)} samples"
        if clipped > _MOST_CLIPPED * len(series):
            fault = f"it is {clipping}"
        twins = (other for other in kept if values[other, 0] == series[0] and np.array_equal(values[other], series))
        fault = fault or next((f"it duplicates {names[twin]}" for twin in twins), None)
        if fault:
            notes.append(f"{name} dropped: {fault}")
        else:
            kept.append(index)
            notes += [f"{name}: {repair} interpolated" for repair in repairs]
            if clipped:
                notes.append(f"{name}: slightly {clipping}")
    return kept, notes


def _repair(series: np.ndarray, lost: np.ndarray, repairs: list[str]) -> str | None:
    """Fill holes and spikes, adding each kind to `repairs`; or say why that cannot be done."""
    low, high = series.min(), series.max()
    if high - low <= _PLAIN_RANGE * series.std() and not _is_frequent((series == low) | (series == high)):
        return None
    _blank_marks(series)
    missing = np.isnan(series)
    if missing.any():
        if not can_fill(missing):
            return f"{missing.sum()} of {len(series)} samples are missing, up to {longest_run(missing)} in a row"
        fill(series, missing)
        if own := (missing & ~lost).sum():
            repairs.append(counted(own, "missing sample"))
    spikes = None
    while (more := _spikes(series)) is not None and (
        spikes is None or (more & ~spikes).any()
    ):  # Large ones hide others.
        spikes = more if spikes is None else spikes | more
        if not can_fill(spikes):
            return f"{spikes.sum()} samples lie far outside the others, up to {longest_run(spikes)} in a row"
        fill(series, spikes)
    if spikes is not None:
        repairs.append(counted(spikes.sum(), "spike"))
    return None


def _is_frequent(flags: np.ndarray) -> bool:
    return bool(np.count_nonzero(flags) > max(_MOST_MISSING * len(flags), _RAIL_PILE))


def _blank_marks(series: np.ndarray) -> None:
    """A logger's own mark for "no value", where it is too frequent to stand out as spikes do."""
    for mark in np.fmin.reduce(series), np.fmax.reduce(series):
        marked = series == mark
        if _is_frequent(marked) and marked.mean() < 0.3:
            rest = series[~marked & ~np.isnan(series)]
            if len(rest) and np.abs(rest - mark).min() > _SPIKE_SPANS * np.ptp(rest) > 0:
                series[marked] = np.nan


def _spikes(series: np.ndarray) -> np.ndarray | None:
    """A few samples, or one repeated value, far beyond all the rest. A real shock rings on, so it is none."""
    if np.ptp(series) <= _PLAIN_RANGE * series.std():
        return None
    low, high = np.quantile(series, [0.01, 0.99])
    excess = np.maximum(series - high, low - series)
    if not (far := excess > _SPIKE_SPANS * (high - low)).any():
        return None
    spikes, large = np.zeros(len(series), bool), excess > high - low
    for start, stop in runs(large):
        count = stop - start
        is_alone = count <= _LONGEST_SPIKE and large[max(start - count - 1, 0) : stop + count + 1].sum() == count
        spikes[start:stop] = far[start:stop].all() and (is_alone or np.ptp(series[start:stop]) == 0)
    return spikes if spikes.any() else None


def _lifeless(series: np.ndarray) -> str | None:
    still = series[1:] == series[:-1]
    if still.all():
        return "it is dead (constant)"
    limit = max(_STUCK_SAMPLES, _STUCK_SHARE * len(series))
    if np.count_nonzero(still) >= limit and (run := longest_run(still)) >= limit:
        return f"it is stuck for {run + 1} samples"
    rises = np.count_nonzero(series[1:] > series[:-1])
    falls = len(still) - np.count_nonzero(still) - rises
    if 3 * min(rises, falls) < max(rises, falls):
        steps = np.diff(series) * np.sign(rises - falls)
        # A counter goes back only in leaps, when it wraps round or is reset.
        if (steps[steps < 0] < -2 * steps[steps > 0].mean()).all():
            return f"it only {'rises' if rises > falls else 'falls'}, as a drift or a counter does"
    if rises + falls < len(still) / SPARSEST and (stride := np.gcd.reduce(np.diff(np.flatnonzero(~still)))) > SPARSEST:
        return f"it changes only every {stride} samples, as a slowly logged variable does"
    return None


def _clipped(series: np.ndarray) -> int:
    """How many samples are piled up at the highest or the lowest value."""
    low, high = series.min(), series.max()
    count = _pile(high - series, high - low) + _pile(series - low, high - low)
    return 0 if count and _is_sine(series) else count


def _pile(depth: np.ndarray, span: float) -> int:
    """How many samples are at depth 0, if they far outnumber those just below."""
    for width in span * _RAIL_WIDTHS:
        at_rail = depth <= width
        if (pile := int(np.count_nonzero(at_rail))) <= _RAIL_PILE:
            break
        # Compare with the next values that occur, so that the levels of a coarse converter are no pile.
        below = depth[~at_rail]
        nearest = below.min()
        if nearest < span / 4 and pile > _RAIL_PILE * (1 + np.count_nonzero(below <= nearest + width)):
            return pile
    return 0


def _is_sine(series: np.ndarray) -> bool:
    """Whether one line holds all the power. Sampled nearly in step with its period, a sine piles up at its crests."""
    power = np.abs(np.fft.rfft((series - series.mean()) * np.hanning(len(series)))) ** 2
    peak = int(power.argmax())
    rounding = np.diff(np.unique(series)).min() ** 2 / (8 * series.var())  # A twelfth of the step squared, or so.
    return bool(power[max(peak - 3, 0) : peak + 4].sum() > (_SINE_SHARE - rounding) * power.sum())


def odd_level(samples: np.ndarray, names: Sequence[str]) -> list[str]:
    """A note if one channel of `samples` [time, channel] seems to be in a smaller unit than the others."""
    if len(names) < 3:
        return []
    levels = np.abs(np.diff(samples[:512].T)).sum(axis=1)  # Differences have no gravity and no drift.
    second, first = np.sort(levels)[-2:]
    if not first > _ODD_LEVEL * second > 0:
        return []
    return [
        f"{names[levels.argmax()]}: {first / second:.0f} times any other channel, which shapes will show: "
        "if it has another unit, state that in a site file"
    ]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
