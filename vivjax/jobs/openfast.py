"""`vivjax simulate openfast`: records, pairs and references from the user's own deck, and a report on them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import begins_with, claim_folder, is_report, remove_files, write_atomically, write_table
from vivjax.jobs.prepare import FEWEST_SAMPLES
from vivjax.jobs.simulated import window_of
from vivjax.jobs.workers import cores
from vivjax.modal.spectrum import resolvable_band_hz, transform
from vivjax.records.formats.openfast import from_extra
from vivjax.records.table import naming
from vivjax.report import figures
from vivjax.report.identify import measured_curves
from vivjax.report.page import Section, render
from vivjax.simulate import Simulation
from vivjax.simulate.files import SIGNATURE, site_text
from vivjax.simulate.openfast.campaign import Outcome, claimed, run_campaign
from vivjax.simulate.openfast.deck import AXES, load_deck
from vivjax.simulate.openfast.linear import LOWEST_HZ
from vivjax.simulate.openfast.plan import Plan, Settings, make_plan
from vivjax.simulate.openfast.programs import find_programs

AnyPath = str | os.PathLike[str]
_MOST_DRIFT = 0.05  # Of the linearised rotor speed from the records' mean.
_LEAST_PARTICIPATION = 0.5
_SHOWN_FAILURES = 3
TITLE = "OpenFAST simulations"
OUTPUTS = ("cases.csv", "site.toml", "truth.csv", "report.html")  # And the cases' own files.


@dataclass(frozen=True)
class OpenFastResult:
    cases: pd.DataFrame  # As cases.csv.
    truth: pd.DataFrame  # As truth.csv; empty without references.
    references: pd.DataFrame  # The modes of each wind speed, with their participation and operating point.
    failures: dict[str, str]  # Why each failed case or reference did, with the end of its log.
    notes: list[str]

    def summary(self) -> str:
        lines = list(self.notes)
        if not self.references.empty:
            lines += ["Open-loop references, in Hz (damping in %):", _overview(self.references).to_string(index=False)]
        lines += [f"{name} failed: {cause}" for name, cause in list(self.failures.items())[:_SHOWN_FAILURES]]
        return "\n".join(lines)


def simulate_openfast(
    deck: AnyPath,
    out: AnyPath,
    *,
    jobs: int | None = None,
    openfast: AnyPath | None = None,
    turbsim: AnyPath | None = None,
    controller: AnyPath | None = None,
    turbsim_input: AnyPath | None = None,
    progress_bar: bool = False,
    **options: Any,
) -> OpenFastResult:
    """Run TurbSim and OpenFAST on `deck`, a `.fst` file or its folder, and write the results to `out`.

    The `options` are the fields of `vivjax.simulate.openfast.plan.Settings`. `jobs` cases run at once, by default
    one for each core. Cases that are already in `out` are kept. A case that fails raises nothing: see `failures`.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}. Give 1 or more.")
    settings, folder = Settings(**options), Path(out).absolute()
    with naming(os.fspath(deck)):
        from_extra("openfast_io.FAST_output_reader")
    library, wind_input = (None if path is None else Path(path) for path in (controller, turbsim_input))
    plan = make_plan(load_deck(Path(deck)), settings, find_programs(openfast, turbsim), library, wind_input)
    with claimed(folder, plan.identity()):
        claim_folder(folder, "simulate openfast", OUTPUTS, [deck, controller, turbsim_input], _is_ours)
        outcome = run_campaign(plan, folder, jobs or cores(), progress_bar)
        truth = _truth(outcome, settings.highest_hz)
        result = OpenFastResult(outcome.cases, truth, outcome.references, outcome.failures, _notes(plan, outcome))
        first = None if result.cases.empty else _first_record(plan, result, folder)
        if first is not None:
            write_table(folder / "cases.csv", result.cases)
            write_atomically(folder / "site.toml", site_text(first).encode())
        if truth.empty:
            remove_files(folder, "simulate openfast", ["truth.csv"])
        else:
            write_table(folder / "truth.csv", truth)
        write_atomically(folder / "report.html", _report(result, first).encode())
    return result


def _is_ours(path: Path) -> bool:
    if path.suffix == ".html":
        return is_report(path, TITLE)
    return begins_with(path, SIGNATURE if path.suffix == ".toml" else "source,")


def _truth(outcome: Outcome, highest_hz: float) -> pd.DataFrame:
    """Each record with the modes of its wind speed that lie in the band."""
    modes = outcome.references
    if modes.empty:
        return pd.DataFrame()
    rows = outcome.cases.merge(modes[modes.frequency_hz <= highest_hz], left_on="wind", right_on="wind_m_s")
    return rows[["source", "group", "name", "frequency_hz", "damping_ratio", *modes.filter(like="shape_")]]


def _notes(plan: Plan, outcome: Outcome) -> list[str]:
    settings = plan.settings
    control = "at fixed speed" if plan.fixed_speed else f"with the controller {plan.controller or 'of ServoDyn'}"
    notes = [
        f"Simulated {plan.deck.main.path.name} in OpenFAST {plan.programs.release}, {control}.",
        f"{len(outcome.cases)} of {len(plan.cases)} cases of {settings.duration_s:g} s are finished"
        + (f" ({outcome.resumed} from before)" if outcome.resumed else "")
        + (", each with a standstill twin." if settings.pairs else "."),
        f"Sensors at {', '.join(f'{height:g}' for height in plan.sensors.heights_m)} m.",
    ]
    for wind_m_s, modes in outcome.references.groupby("wind_m_s") if len(outcome.references) else ():
        tower, at = modes[modes.group != "other"], f"At {wind_m_s:g} m/s"
        reached, wanted = modes.linearised_rpm.iloc[0], modes.rpm.iloc[0]
        if abs(reached / wanted - 1) > _MOST_DRIFT:
            notes.append(f"{at} the reference drifted to {reached:.3g} rpm, from the records' {wanted:.3g}.")
        if doubtful := ", ".join(tower.name[tower.participation < _LEAST_PARTICIPATION]):
            notes.append(f"{at} the label {doubtful} is doubtful: most of that mode is in other degrees of freedom.")
        if beyond := ", ".join(tower.name[tower.frequency_hz > settings.highest_hz]):
            notes.append(f"{at} truth.csv omits {beyond}, above {settings.highest_hz:g} Hz. Raise --fs to keep them.")
    return notes


def _overview(references: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (wind_m_s, rpm, pitch_deg), modes in references.groupby(["wind_m_s", "rpm", "pitch_deg"]):
        tower = modes[modes.group != "other"].sort_values("name").itertuples()
        cells = {mode.name: f"{mode.frequency_hz:.4g} ({100 * mode.damping_ratio:.2f})" for mode in tower}
        rows.append({"wind (m/s)": wind_m_s, "rpm": round(rpm, 2), "pitch (deg)": round(pitch_deg, 1), **cells})
    return pd.DataFrame(rows)


def _first_record(plan: Plan, result: OpenFastResult, out: Path) -> Simulation:
    """With its tower modes, as the other simulators give theirs."""
    settings, channels, source = plan.settings, plan.sensors.channels, result.cases.source[0]
    record = pd.read_parquet(out / source)
    truth = result.truth.reindex(columns=["source", "group", "frequency_hz", "damping_ratio"])
    modes = truth[(truth.source == source) & (truth.group != "other")]
    real, imaginary = (
        result.truth.reindex(index=modes.index, columns=[f"shape_{part}_{name}" for name in channels]).fillna(0)
        for part in ("re", "im")
    )
    lowest_hz = max(LOWEST_HZ, resolvable_band_hz(len(record) / settings.fs, settings.fs)[0])
    return Simulation(
        samples=record[channels].to_numpy(float),
        fs=settings.fs,
        channels=tuple(channels),
        heights_m=np.repeat(plan.sensors.heights_m, len(AXES)),
        directions=tuple(AXES * len(plan.sensors.heights_m)),
        rpm=record.rpm.to_numpy(float),
        quantity="acceleration",
        band_hz=(min(lowest_hz, settings.highest_hz / 2), settings.highest_hz),
        frequency_hz=modes.frequency_hz.to_numpy(float),
        damping_ratio=modes.damping_ratio.to_numpy(float),
        shapes=real.to_numpy(float) + 1j * imaginary.to_numpy(float),
        groups=tuple(modes.group),
        snr_db=np.full(len(modes), np.nan),
        blades=len(plan.deck.blades),
    )


def _report(result: OpenFastResult, first: Simulation | None) -> str:
    sections = [Section("", result.notes, table=result.cases)]
    sections += [Section(f"{name} failed", cause.splitlines()) for name, cause in result.failures.items()]
    if not result.references.empty:
        text = ["Linearised without the controller, which above rated wind adds damping to FA1 in the records."]
        columns = ["wind_m_s", "linearised_rpm", "name", "frequency_hz", "damping_ratio", "participation"]
        sections.append(Section("References", text, table=result.references[columns]))
    if first is not None and len(first.samples) >= FEWEST_SAMPLES:
        modes_hz, curves = list(first.frequency_hz), measured_curves(transform(first.samples, first.fs, first.band_hz))
        drawn = [figures.spectrum_figure(curves, first.band_hz, modes_hz)]
        if modes_hz:
            drawn.append(figures.shapes_figure(modes_hz, first.shapes.real, window_of(first, "").channels))
        sections.append(Section(f"The record {result.cases.source[0]}", [], drawn))
    return render(TITLE, sections)
