"""A clean record of a simulated tower, spoiled in the ways that measurements are. benchmarks/files.py tries them."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import resample

from benchmarks.recorded import WAVEFORMS, Trace, traces_of, write_tdms

VICTIM = "x_47m"
Change = Callable[[pd.DataFrame], pd.DataFrame]


def _channel(change: Callable[[np.ndarray, np.ndarray], np.ndarray], label: str = VICTIM) -> Change:
    """`change` takes one channel's values, and the sample numbers."""
    return lambda frame: frame.assign(**{VICTIM: change(frame[VICTIM].to_numpy(), np.arange(len(frame)))}).rename(
        columns={VICTIM: label}
    )


def _operating(frame: pd.DataFrame) -> pd.DataFrame:
    walks = np.random.default_rng(0).normal(size=(len(frame), 5)).cumsum(axis=0) / 50 + 10
    names = ["Wind speed (m/s)", "BldPitch1", "power_kw", "Temperature", "WS"]
    return frame.assign(**dict(zip(names, walks.T, strict=True)), counter=np.arange(len(frame)))


# These change no measurement, so they need no note.
HARMLESS: dict[str, Change] = {
    "one channel in mm/s2": _channel(lambda x, n: 1000 * x, f"{VICTIM} [mm/s2]"),
    "one channel in g": _channel(lambda x, n: x / 9.80665, f"{VICTIM} (g)"),
    "gravity and drift": _channel(lambda x, n: x + 9.81 + 50 * x.std() * n / len(n)),
    "operating columns": _operating,
    "seconds": lambda frame: frame.assign(time=(frame.time - frame.time[0]).dt.total_seconds()),
    "rounded seconds": lambda frame: frame.assign(
        time=((frame.time - frame.time[0]).dt.total_seconds() + 0.01).round(1)
    ),
}
FAULTS: dict[str, Change] = {
    "NaN": _channel(lambda x, n: np.where(n % 1013 == 500, np.nan, x)),
    "-9999": _channel(lambda x, n: np.where(n % 1013 == 500, -9999, x)),
    "a run of -8888": _channel(lambda x, n: np.where(n // 10 == 500, -8888, x)),
    "many of -8888": _channel(lambda x, n: np.where(n % 31 == 5, -8888, x)),
    "spikes": _channel(lambda x, n: x + 20 * x.std() * (n % 1013 == 500)),
    "wide spikes": _channel(lambda x, n: x + 500 * x.std() * (n % 3000 // 3 == 500)),
    "clipping": _channel(lambda x, n: x.clip(*np.quantile(x, [0.05, 0.95]))),
    "dead": _channel(lambda x, n: 0 * x),
    "stuck": _channel(lambda x, n: x[np.minimum(n, 7000)]),
    "held for a second": _channel(lambda x, n: x[n // 20 * 20]),
    "duplicated": lambda frame: frame.assign(y_78m=frame.x_78m),
    "a level jump": _channel(lambda x, n: x + 100 * x.std() * (n > 9000)),
    "a knock": _channel(lambda x, n: x + (n >= 9000) * 200 * x.std() * np.sin(n) * 0.9 ** np.abs(n - 9000.0)),
    "a late channel": _channel(lambda x, n: np.where(n < 100, np.nan, x)),
    "lost rows": lambda frame: frame.drop([3000, 7000, 7001]),
    "a gap near the end": lambda frame: frame.drop(range(11_400, 11_600)),
    "a gap in the middle": lambda frame: frame.drop(range(6000, 6200)),
    "repeated rows": lambda frame: frame.iloc[np.r_[:3000, 2900 : len(frame)]],
    "unordered rows": lambda frame: frame.iloc[np.r_[:3000, 3100:3200, 3000:3100, 3200 : len(frame)]],
}


def with_earthquake(frame: pd.DataFrame, truth: pd.DataFrame, gain: float) -> pd.DataFrame:
    """Add the true modes' response to 15 s of shaking at 400 s, whose peak is `gain` times the ambient level."""
    names, count, fs = list(frame.columns[1:-1]), len(frame), traces_of(frame)[0].fs
    ground = (
        np.random.default_rng(0).normal(size=(count, 2))
        * np.exp(-(((np.arange(count) / fs - 400) / 7.5) ** 2))[:, None]
    )
    response = np.zeros((count, len(names)))
    for _, mode in truth.iterrows():
        ratio = np.fft.rfftfreq(2 * count, 1 / fs) / mode.frequency_hz
        shape = mode[[f"shape_re_{name}" for name in names]].to_numpy(float)
        force = np.fft.rfft(ground @ shape.reshape(-1, 2).sum(axis=0), 2 * count)
        motion = force * ratio**2 / (1 + ratio**2) / (1 - ratio**2 + 2j * mode.damping_ratio * ratio)
        response += np.outer(np.fft.irfft(motion)[:count], shape)
    peak = np.sqrt((response**2).reshape(count // 100, -1).mean(axis=1).max())
    return frame.assign(**(frame[names] + gain * frame[names].std().mean() / peak * response))


def with_rotor_stop(frame: pd.DataFrame, parked: pd.DataFrame) -> pd.DataFrame:
    """From 400 s the record fades, over 30 s, into that of a parked tower with other modes."""
    share = np.clip((np.arange(len(frame)) / len(frame) - 2 / 3) * 20, 0, 1)[:, None]
    return frame.assign(**((1 - share) * frame.iloc[:, 1:] + share * parked.iloc[:, 1:]))


def _shifted(trace: Trace, samples: float, factor: int = 1) -> Trace:
    """The same motion, sampled `factor` times as fast from a later start."""
    fine = resample(np.r_[trace.values, trace.values[::-1]], 8 * len(trace.values))[: 4 * len(trace.values)]
    start = trace.start + pd.Timedelta(seconds=samples / trace.fs)
    return trace._replace(values=fine[round(4 * samples) :: 4 // factor], fs=factor * trace.fs, start=start)


def _own_times(path: Path, traces: list[Trace]) -> None:
    series = {}
    for each in traces:
        lag_s = (each.start - traces[0].start).total_seconds()
        series[f"time {each.name}"] = pd.Series(lag_s + np.arange(len(each.values)) / each.fs)
        series[each.name] = pd.Series(each.values)
    pd.DataFrame(series).to_csv(path, index=False)


UNALIGNED = WAVEFORMS | {"own times.csv": _own_times}


def unaligned_files(folder: Path, frame: pd.DataFrame) -> Iterator[Path]:
    """One channel starts late, between the others' samples, or has twice their rate."""
    for way, change in ("late", (40, 1)), ("between", (2.25, 1)), ("faster", (0, 2)):
        traces = [_shifted(each, *change) if each.name == VICTIM else each for each in traces_of(frame)]
        for name, write in UNALIGNED.items():
            write(folder / f"{way}, {name}", traces)
            yield folder / f"{way}, {name}"


def cut_files(folder: Path, frame: pd.DataFrame) -> Iterator[Path]:
    """The logger lost power while it wrote."""
    frame.to_csv(folder / "cut.csv", index=False)
    write_tdms(folder / "cut.tdms", traces_of(frame))
    for name, lost, rest in ("cut.csv", 40, b""), ("cut.csv", 30, bytes(512)), ("cut.tdms", 20_000, b""):
        (folder / f"{lost} bytes {name}").write_bytes((folder / name).read_bytes()[:-lost] + rest)
        yield folder / f"{lost} bytes {name}"
