"""`vivjax simulate riser`: records of vortex-induced vibration, their site file, and a report that shows them."""

import io
import os
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import check_folder, claim_folder, read_manifest, remove_files, write_atomically
from vivjax.report import riser as figures
from vivjax.report.page import Section, render
from vivjax.simulate.riser import MODE_COUNTS, MOST_VALUES, PRESETS, Riser, RiserRecord, random_riser, simulate
from vivjax.simulate.riser_modes import natural_modes
from vivjax.simulate.riser_settings import is_finite, require
from vivjax.viv import physics

COMMAND = "simulate riser"
DEFAULT_CYCLES, SHOWN_CYCLES, MOST_RUNS = 500, 25, 10_000
REPORTED_FRAMES = 20_000  # Measuring a long record whole would take longer than simulating it.
UNITS = {"displacement": "m", "strain": "m/m", "acceleration": "m/s2"}
DIRECTIONS = {"y": "cross-flow", "x": "in-line"}


def simulate_riser(
    out: str | os.PathLike[str] | None = None,
    *,
    preset: str | Riser = "ndp",
    count: int = 1,
    seed: int = 0,
    duration_s: float | None = None,
    **settings: Any,
) -> list[RiserRecord]:
    """Simulate `count` runs of one riser; with `out`, also write their records, site file and report there.

    `preset` is "ndp", "towing-tank", "deepwater", "random" or a `Riser`, and `settings` change its fields. Run i
    depends on the seed and on i, and not on `count`.
    """
    require(isinstance(seed, Integral) and seed >= 0, "seed", seed, "a whole number, 0 or more")
    require(isinstance(count, Integral) and 1 <= count <= MOST_RUNS, "count", count, f"from 1 to {MOST_RUNS}")
    riser = _riser(preset, seed, settings)
    frames = _frames(riser, duration_s, count)
    names = [f"record_{index:04d}.csv" for index in range(count)]
    if out is not None:
        check_folder(out, COMMAND, [*names, "site.toml", "report.html"])
    runs = [simulate(riser, frames, seed, run) for run in range(count)]
    if out is not None:
        _write(out, names, runs, seed)
    return runs


def _riser(preset: str | Riser, seed: int, settings: dict[str, Any]) -> Riser:
    known = [field.name for field in fields(Riser)]
    if unknown := settings.keys() - known:
        raise InputError(f"A riser has no setting {min(unknown)!r}. Use {', '.join(known)}.")
    if not isinstance(preset, Riser):
        choices = PRESETS | {"random": random_riser(np.random.default_rng(seed))}
        name = str(preset).lower().replace("_", "-")
        require(name in choices, "preset", preset, "one of " + ", ".join(choices))
        preset = choices[name]
    return replace(preset, **settings)


def _frames(riser: Riser, duration_s: float | None, count: int) -> int:
    duration_s = DEFAULT_CYCLES / riser.shedding_hz if duration_s is None else duration_s
    least_s = 2 / riser.shedding_hz
    most_s = MOST_VALUES / (count * riser.fs * len(riser.positions_m) * len(riser.directions))
    within = is_finite(duration_s) and least_s <= duration_s <= most_s
    remedy = f"{least_s:.3g} to {most_s:.3g} s; fewer runs, fewer sensors or a lower fs allow longer ones"
    require(within, "duration_s", duration_s, remedy)
    return round(duration_s * riser.fs)


def _write(out: str | os.PathLike[str], names: list[str], runs: Sequence[RiserRecord], seed: int) -> None:
    report, earlier = _report(runs), read_manifest(out).get(COMMAND, {}).get("records", [])
    facts: dict[str, Any] = {"records": names, "seed": int(seed), "riser": asdict(runs[0].riser)}
    folder = claim_folder(out, COMMAND, [*names, "site.toml", "report.html"], **facts)
    # An earlier riser's records would be read with this one's site file.
    remove_files(folder, COMMAND, set(earlier) - set(names))
    write_atomically(folder / "site.toml", _site_text(runs[0]).encode())
    for name, run in zip(names, runs, strict=True):
        write_atomically(folder / name, _csv(run))
    write_atomically(folder / "report.html", report.encode())


def _csv(run: RiserRecord) -> bytes:
    content, table = io.BytesIO(), np.column_stack([np.arange(len(run.samples)) / run.fs, run.samples])
    formats = ["%.13g"] + ["%.7g"] * len(run.channels)  # Time needs more digits, as it gives the sample rate.
    np.savetxt(content, table, fmt=formats, delimiter=",", header=",".join(["time", *run.channels]), comments="")
    return content.getvalue()


def _site_text(run: RiserRecord) -> str:
    quantity = run.riser.quantity
    lines = ["# y is cross-flow and x is in-line.", 'name = "simulated riser"', f'quantity = "{quantity}"', ""]
    lines.append("[channels]")
    for name, place_m, direction in zip(run.channels, run.positions_m, run.directions, strict=True):
        keys = f'position_m = {place_m:.10g}, direction = "{direction}", unit = "{UNITS[quantity]}"'
        lines.append(f"{name} = {{ {keys} }}")
    return "\n".join(lines) + "\n"


def summary(runs: Sequence[RiserRecord]) -> str:
    return f"{_description(runs)}\n{_measures(runs[0]).to_string(index=False, float_format='%.3g', na_rep='-')}\n"


def _description(runs: Sequence[RiserRecord]) -> str:
    riser, (frames, channels) = runs[0].riser, runs[0].samples.shape
    return (
        f"Simulated {len(runs)} run{'s' * (len(runs) > 1)} of a {riser.length_m:.4g} m riser: "
        f"{round(frames / riser.fs, 2):g} s of {riser.quantity} at {riser.fs:.4g} Hz "
        f"in {channels} channel{'s' * (channels > 1)}. "
        f"The fastest current sheds vortices at {riser.shedding_hz:.3g} Hz, "
        f"near mode {_mode(riser, riser.shedding_hz)}."
    )


def _mode(riser: Riser, frequency_hz: float) -> int:
    return 1 + int(np.abs(natural_modes(riser, MODE_COUNTS[-1]).frequency_hz - frequency_hz).argmin())


def _by_direction(run: RiserRecord) -> dict[str, np.ndarray]:
    directions, samples = np.array(run.directions), run.samples[None, :REPORTED_FRAMES]
    return {DIRECTIONS[each]: samples[..., directions == each] for each in dict.fromkeys(run.directions)}


def _measures(run: RiserRecord) -> pd.DataFrame:
    riser, rows = run.riser, []
    gap_m = np.median(np.diff(np.sort(riser.positions_m))) if len(riser.positions_m) > 1 else np.inf
    for label, motion in _by_direction(run).items():
        frequency_hz = physics.dominant_frequency_hz(motion, run.fs)
        resolved = gap_m < riser.length_m / _mode(riser, frequency_hz)  # Sparser sensors alias the waves.
        rows.append(
            {
                "direction": label,
                f"mean RMS ({UNITS[riser.quantity]})": physics.rms_along_span(motion).mean(),
                "frequency (Hz)": frequency_hz,
                "f D/U": frequency_hz * riser.diameter_m / riser.current_m_s,
                "forward share": physics.wave_direction(motion, riser.positions_m) if resolved else np.nan,
            }
        )
    return pd.DataFrame(rows)


def _report(runs: Sequence[RiserRecord]) -> str:
    riser, motions = runs[0].riser, _by_direction(runs[0])
    unit, shown = UNITS[riser.quantity], round(SHOWN_CYCLES * riser.fs / riser.shedding_hz)
    opening = {label: motion[:, :shown] for label, motion in motions.items()}
    drawn = [
        figures.span_time_figure(opening, riser.fs, riser.positions_m, unit),
        figures.rms_figure(motions, riser.positions_m, unit),
        figures.spectrum_figure(motions, riser.fs, unit),
    ]
    note = (
        f"Measured at the sensors, on up to {REPORTED_FRAMES:,} samples of the first run. The forward share is that of "
        "the power which travels towards higher positions: 0.5 for standing waves. It is given only if the sensors are "
        "under half a wavelength apart."
    )
    shown_settings = {name: f"{v:.6g}" if isinstance(v, float) else str(v) for name, v in asdict(riser).items()}
    return render(
        "Simulated riser",
        [
            Section("", [_description(runs), note], table=_measures(runs[0])),
            Section("Motion", [], drawn),
            Section("Settings", table=pd.DataFrame(shown_settings.items(), columns=["setting", "value"])),
        ],
    )
