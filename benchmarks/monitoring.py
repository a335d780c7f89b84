"""Tracking and alarms against known truth and real records: python benchmarks/monitoring.py YARDSTICKS [PART...]

Z24 bridge: KU Leuven (Peeters and De Roeck, 2001). The 190 m tower: Simon Marwitz and Volkmar Zabel,
Bauhaus-Universitaet Weimar. The campaigns and the raw records are simulated, by the referee.
"""

import argparse
import importlib
import sys
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import numpy as np
import pandas as pd
from scipy.io import loadmat

import vivjax

START = pd.Timestamp("2026-01-01", tz="UTC")
UNTIL, CHANGE, END = (START + pd.Timedelta(days=day) for day in (210, 320, 365))
CASES = {"all 0.3%": (0.3, None), "SS1 0.5%": (0.5, "SS1"), "healthy": (0.0, None)}
PAIRS_HZ = (0.35, 0.62, 1.3, 2.1, 3.4)
RAW_BASELINE, RAW_AFTER = 288, 72


def referee(shared: Path, name: str) -> Any:
    with mock.patch.object(sys, "path", [str(shared / "referee"), *sys.path]):
        return importlib.import_module(name)


def campaign(shared: Path, seed: int, drop_pct: float, only: str | None, **days: int) -> list[pd.DataFrame]:
    """The referee's modes, truth and conditions, caught before they are written: that would take most of the time."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(pd.DataFrame, "to_csv", autospec=True) as written:
        referee(shared, "campaign").write(
            Path(folder), seed, drop_pct, only=only, **{"change_day": 320, "days": 365} | days
        )
    return [call.args[0].reset_index(drop=True) for call in written.call_args_list]


def scored(shared: Path, truth: pd.DataFrame, result: Any) -> dict[str, float]:
    with mock.patch.object(pd, "read_csv", side_effect=[truth, result.tracks, result.alarms]):
        return referee(shared, "score_campaign").score(Path(), Path())


def control_chart(frequency_hz: pd.DataFrame, conditions: pd.DataFrame, learn: int, span: int) -> np.ndarray:
    """The usual practice, as a peer: linear regression, then Hotelling's T² of an EWMA of the residuals.

    The limit is the baseline's highest value. Returns the windows at which it is crossed after a quiet `span`.
    """
    design, residuals = np.c_[np.ones(len(conditions)), conditions], []
    for values in np.log(frequency_hz.to_numpy().T):
        rows = np.flatnonzero(np.isfinite(values[:learn]))
        residuals.append(values - design @ np.linalg.lstsq(design[rows], values[rows])[0])
    mean = pd.DataFrame(np.transpose(residuals)).fillna(0).ewm(span=span).mean().to_numpy()
    square = np.sum(mean @ np.linalg.inv(np.cov(mean[span:learn].T)) * mean, axis=1)
    over = learn + np.flatnonzero(square[learn:] > square[span:learn].max())
    return over[np.diff(over, prepend=-np.inf) > span]


def charted(truth: pd.DataFrame, conditions: pd.DataFrame) -> dict[str, float]:
    """The chart is given the true labels, and the true forms: a kink at 0 °C and the square of the rotor speed."""
    wide = truth[truth.label != "stray"].pivot(index="window_start", columns="label", values="frequency_hz")
    celsius = conditions.temperature_c
    forms = pd.concat([celsius, celsius.clip(upper=0), conditions.rpm**2], axis=1)
    crossed = control_chart(wide.reindex(conditions.time), forms, int((conditions.time < UNTIL).sum()), 72)
    hours = (conditions.time[crossed] - CHANGE).dt.total_seconds() / 3600
    return {"chart false": (hours < 0).sum(), "chart later": (hours >= 0).sum(), "chart hours": hours[hours >= 0].min()}


def campaign_row(shared: Path, seed: int, case: str, with_conditions: bool) -> dict[str, Any]:
    drop_pct, only = CASES[case]
    modes, truth, conditions = campaign(shared, seed, drop_pct, only)
    events = [CHANGE] if drop_pct else list(pd.date_range(UNTIL, END, freq="14D")[1:])
    began = time.process_time()
    result = vivjax.track(modes, conditions=conditions if with_conditions else None, baseline_until=UNTIL, event=events)
    row: dict[str, Any] = {"case": case, "seed": seed, "cpu s": time.process_time() - began}
    label_of = truth.label.groupby(result.tracks.track).agg(lambda labels: labels.mode()[0])
    later = result.alarms[pd.to_datetime(result.alarms.raised_at, utc=True) >= CHANGE]
    first = later[later.raised_at == later.raised_at.min()]
    true_pct = result.events.track.map(lambda track: -drop_pct * (only in (None, label_of.get(track))))
    own = result.events.track != "all tracks"
    row |= scored(shared, truth, result) | {
        "later alarms": later.raised_at.nunique(),
        "named": " ".join(sorted(label_of[first.track])),
        "size error": (first.change_pct + drop_pct).abs().max(),
        "size z": ((first.change_pct + drop_pct) / first.change_std_pct).mean(),
        "event cover": true_pct.between(result.events.low_pct, result.events.high_pct)[own].mean(),
        "event smallest": result.events.smallest_pct[~own].median(),
    }
    if with_conditions:
        pooled, true = result.damping, referee(shared, "campaign").MODES
        zeta = np.where(pooled.state == "parked", 0.01, [true[label_of[track]][1] for track in pooled.track])
        row["damping error %"] = 100 * np.abs(pooled.damping_ratio / zeta - 1).median()
        row["damping cover"] = np.mean((pooled.damping_low < zeta) & (zeta < pooled.damping_high))
        row |= charted(truth, conditions)
    return row


def campaigns(shared: Path, seeds: range, with_conditions: bool = True) -> None:
    table = pd.DataFrame([campaign_row(shared, seed, case, with_conditions) for case in CASES for seed in seeds])
    for case, rows in table.groupby("case", sort=False):
        numbers = rows.set_index("seed").select_dtypes("number").dropna(axis=1, how="all")
        print(f"\n{case}\n{numbers.agg(['min', 'median', 'mean', 'max']).T.round(4)}")
        print(f"Within 24 hours: {(rows.hours_to_alarm <= 24).sum()}. Named: {rows.named.value_counts().to_dict()}.")
    healthy, years = table[table.case == "healthy"], len(seeds) * (END - UNTIL).days / 365.25
    false = (healthy.alarms_before_change + healthy["later alarms"]).sum()
    print(f"\nFalse alarms: {false} in {years:.1f} years watched.")
    if with_conditions:
        print(f"The chart's: {(healthy['chart false'] + healthy['chart later']).sum()}.")


def losses(shared: Path, seeds: range) -> None:
    for seed in seeds:
        modes, truth, conditions = campaign(shared, seed, 0.0, None)
        late = pd.to_datetime(modes.window_start, utc=True) >= CHANGE
        fallen = modes.assign(frequency_hz=modes.frequency_hz * np.where(late, 0.6, 1))
        for case, table in {"SS1 vanishes": modes[~late | (truth.label != "SS1")], "all fall by 40%": fallen}.items():
            lost = vivjax.track(table, conditions=conditions, baseline_until=UNTIL).alarms.query("kind == 'lost'")
            hours = (pd.to_datetime(lost.raised_at) - CHANGE).dt.total_seconds() / 3600
            print(f"Seed {seed}, {case}: hours until lost: {dict(zip(lost.track, hours.round(1), strict=True))}")


def z24(shared: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    data = loadmat(shared / "data/z24_frequencies/Z24Full2.mat")
    temperatures = {name: values[:, 0] for name, values in data.items() if name.startswith("Z24_T")}
    return pd.DataFrame(data["data"], columns=["f1", "f2", "f3", "f4"]), pd.DataFrame(temperatures)


def bridge(shared: Path) -> None:
    hz, celsius = z24(shared)
    choices = {"none": celsius[[]], "seven": celsius, "their mean": celsius.mean(axis=1).to_frame("temperature")}
    for name, conditions in (choices | {name: celsius[[name]] for name in celsius}).items():
        result = vivjax.track(hz, conditions=conditions if conditions.size else None, baseline_until=3116)
        first = result.alarms[result.alarms.raised_at == result.alarms.raised_at.min()]
        chart = control_chart(hz, pd.concat([conditions, conditions.clip(upper=0)], axis=1), 3116, 12) + 1
        print(f"Temperatures: {name}. Alarms at rows {result.alarms.raised_at.unique()}; the chart's at {chart}.")
        print(f"  The first: {dict(zip(first.track, first.change_pct.round(2), strict=True))}")


def geyer(shared: Path) -> pd.DataFrame:
    """The tower's poles, with the columns of modes.csv."""
    with h5py.File(shared / "data/geyer_tower_modes/modal_accel.nc") as file:
        window, pole = np.nonzero(np.isfinite(file["frequencies"][:]))
        start = pd.Timestamp(file["time"].attrs["units"].removeprefix("hours since "), tz="UTC")
        names = {"frequency_hz": "frequencies", "frequency_std_hz": "std_frequencies", "damping_pct": "damping"}
        table = pd.DataFrame({"window_start": start + pd.to_timedelta(file["time"][:][window], "h")})
        table = table.assign(**{name: file[theirs][:][window, pole] for name, theirs in names.items()})
        shapes, channels = file["modeshapes"][:][window, pole], file["channels"].asstr()[:]
    table[[f"shape_re_{name}" for name in channels]] = shapes.real
    table[[f"shape_im_{name}" for name in channels]] = shapes.imag
    return table


def tower(shared: Path) -> None:
    result = vivjax.track(geyer(shared))
    print(result.summary())
    for hz in PAIRS_HZ:
        tracks, poles = (
            np.abs(each / hz - 1) < 0.08 for each in (result.overview["median (Hz)"], result.tracks.frequency_hz)
        )
        print(f"Near {hz} Hz: {tracks.sum()} tracks hold {result.tracks.track[poles].notna().mean():.0%} of the poles.")
    with h5py.File(shared / "data/geyer_tower_modes/stats_temp.nc") as file:
        start = pd.Timestamp(file["time"].attrs["units"].decode().removeprefix("minutes since "), tz="UTC")
        celsius = pd.DataFrame(file["mean"][:], start + pd.to_timedelta(file["time"][:], "min")).add_prefix("celsius_")
    for days, conditions in product((7, 11, 15), (celsius, None)):
        result = vivjax.track(geyer(shared), conditions=conditions, baseline_until=f"2026-06-{1 + days:02d}")
        alarms = result.alarms.raised_at.nunique()
        print(f"{days} days, {'without' if conditions is None else 'with'} temperatures: {alarms} alarms.", end=" ")
        print(*result.facts[:2])


def write_records(shared: Path, folder: Path, seed: int, first: int, rpm: np.ndarray, drop_pct: float) -> None:
    """Ten minutes for each mean speed, of one of the referee's towers, whose fore-aft modes stiffen with the speed."""
    towers, heights, fs, samples = referee(shared, "towers"), np.array([0, 17, 47, 78]), 10.0, 6000
    modes = towers.draw_modes(np.random.default_rng(seed), "harmonic", heights / 78, 1.0)
    names = [f"{axis}_{height}m" for height in heights for axis in "xy"]
    for index, mean in enumerate(rpm, first):
        rng = np.random.default_rng([seed, index, round(10 * mean)])
        speed = mean * (1 + 0.02 * towers.smooth_noise(rng, 2 * samples, fs, 0.01).real)
        factors = 1 - drop_pct / 100 + np.array([0.025 * (mean / 14.5) ** 2, 0])
        now = [replace(mode, frequency_hz=mode.frequency_hz * factors[mode.side]) for mode in modes]
        record = pd.DataFrame(towers.respond(rng, now, speed, fs, 1.0, False)[:samples], columns=names)
        time_s = 600 * index + np.arange(samples) / fs
        record = record.assign(rpm=speed[:samples], time=START + pd.to_timedelta(time_s, "s"))
        record.to_parquet(folder / f"{index:04d}.parquet")


def identified(shared: Path, seed: int, cache: Path) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """The modes and windows of two days, and of several half days that might follow them."""
    rng = np.random.default_rng(seed)

    def usual(count: int) -> np.ndarray:
        """Spells of two hours, a quarter of them at the rated speed."""
        rated = rng.permutation(np.arange(count // 12) % 4 == 0)
        return np.where(np.repeat(rated, 12), rng.normal(14.3, 0.1, count), rng.uniform(8, 11, count))

    parts = {
        "baseline": (0, usual(RAW_BASELINE), 0.0),
        "0.5% drop": (RAW_BASELINE, usual(RAW_AFTER), 0.5),
        "rated speed throughout": (RAW_BASELINE, rng.normal(14.3, 0.1, RAW_AFTER), 0.0),
        "speeds never seen": (RAW_BASELINE, rng.uniform(6, 7.5, RAW_AFTER), 0.0),
    }
    found = {}
    for number, (name, part) in enumerate(parts.items()):
        paths = [cache / f"{seed}_{number}_{table}.parquet" for table in ("modes", "windows")]
        if not paths[1].exists():
            with tempfile.TemporaryDirectory() as folder:
                write_records(shared, Path(folder), seed, *part)
                result = vivjax.identify(sorted(Path(folder).iterdir()), band_hz=(0.1, 4))
            result.modes.to_parquet(paths[0])
            result.windows.to_parquet(paths[1])
        found[name] = pd.read_parquet(paths[0]), pd.read_parquet(paths[1])
    return found


def raw(shared: Path, seeds: range, cache: Path) -> None:
    until = START + pd.Timedelta(minutes=10 * RAW_BASELINE)
    for seed in seeds:
        parts = identified(shared, seed, cache)
        baseline = parts.pop("baseline")
        for name, part in parts.items():
            modes, windows = (pd.concat(pair, ignore_index=True) for pair in zip(baseline, part, strict=True))
            for use in None, ():
                result = vivjax.track(modes, conditions=windows, baseline_until=until, use=use)
                said = " ".join(fact for fact in result.facts if fact.startswith(("Baseline", "ALARM", "No alarm")))
                print(f"Seed {seed}, {name}, {'with' if use is None else 'without'} rpm: {said}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("parts", nargs="*", default=["campaigns", "modes-alone", "losses", "z24", "tower", "raw"])
    parser.add_argument("--seed", type=int, default=100, help="the first")
    parser.add_argument("--count", type=int, default=20, help="of seeds")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the modes of the raw records")
    options = parser.parse_args()
    shared, seeds = options.shared, range(options.seed, options.seed + options.count)
    with tempfile.TemporaryDirectory() as scratch:
        runs = {
            "campaigns": lambda: campaigns(shared, seeds),
            "modes-alone": lambda: campaigns(shared, seeds, with_conditions=False),
            "losses": lambda: losses(shared, seeds),
            "z24": lambda: bridge(shared),
            "tower": lambda: tower(shared),
            "raw": lambda: raw(shared, seeds, options.cache or Path(scratch)),
        }
        for part in options.parts:
            runs[part]()
