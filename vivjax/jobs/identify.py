"""`vivjax identify`: records in, modes out."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from vivjax.errors import InputError
from vivjax.files import (
    begins_with,
    check_folder,
    claim_folder,
    is_report,
    read_manifest,
    table_bytes,
    writing_together,
)
from vivjax.jobs import tables
from vivjax.jobs.analysis import NOTES, load_analysis
from vivjax.jobs.archive import Archive, settings_of
from vivjax.jobs.classical import CLASSICAL, classical_sections
from vivjax.jobs.joining import Unit, digest, file_of
from vivjax.jobs.prepare import Pending
from vivjax.jobs.results import Identification, Results
from vivjax.jobs.sources import Source, open_sources
from vivjax.jobs.store import STORE, Store, is_store
from vivjax.jobs.stream import Job
from vivjax.modal.propose import Model
from vivjax.records import Site
from vivjax.records.quality import counted

COMMAND = "identify"
TABLES, REPORT = ("modes.csv", "candidates.csv", "windows.csv"), "report.html"
OUTPUTS = (*TABLES, REPORT)


def identify(
    records: Source | Sequence[Source],
    out: str | os.PathLike[str] | None = None,
    *,
    site: Site | str | os.PathLike[str] | None = None,
    scada: str | os.PathLike[str] | pd.DataFrame | None = None,
    seek_rotor: bool = True,
    fs: float | None = None,
    band_hz: Sequence[float] | None = None,
    quantity: str | None = None,
    window_s: float = 600.0,
    method: str = "refined",
    model: Model | str | os.PathLike[str] | None = None,
    cleaner: str | os.PathLike[str] | None = None,
    variable: str | None = None,
    join: bool = True,
    append: bool = False,
    jobs: int = 1,
    scheduler: Any = None,
    most_windows: int | None = None,
    progress_bar: bool = False,
) -> Identification:
    """Identify the modes in each window of each record, and write tables and a report to `out` if it is given.

    A record is a path, a folder, a pattern, a `Record`, an array [time, channel] or a DataFrame. One that cannot be
    used is listed in `windows` and `refused` while the others go on; `InputError` is raised if none can.

    Files that continue each other are joined unless `join` is false. What `out` holds of the same files and settings
    is not analysed again; with `append`, its other files stay in the tables too. `jobs` processes share the work (0:
    as many as it is worth), or the workers of the Dask `scheduler`. With `most_windows`, the returned tables are
    thinned evenly to about so many windows, which bounds the memory; those in `out` are always whole.
    """
    if jobs < 0:
        raise InputError(f"--jobs is {jobs}. Give 1 or more, or 0 for as many as the work is worth.")
    sources = open_sources(records, site, fs, band_hz, quantity, window_s, variable, scada, seek_rotor)
    folder, many = None if out is None else Path(out), len(sources.records) > 1
    if folder is not None:
        check_folder(folder, COMMAND, [*OUTPUTS, STORE], [*sources.records, site, scada], _is_ours, OUTPUTS)
    job = Job(sources.reader, load_analysis(method, model, cleaner), join and (many or append), tolerant=many)
    settings = settings_of(job, join) if folder else {}
    files = [file_of(source, index, not many) for index, source in enumerate(sources.records)]
    with Store(folder, digest(settings), lambda: claim_folder(out or "", COMMAND, [STORE], (), _is_ours)) as store:
        store.load()
        notes = _compared(folder, settings, append, bool(store.scans))
        archive = Archive(job, store, jobs, scheduler, progress_bar)
        archive.update(files, append)
        results = Results(archive, most_windows)
        if not results.count:
            list(results)
            raise InputError(results.tally.refused[0])
        notes += _on_files(archive, results, sources.passed_over)
        if folder is None:
            list(results)
            return _identification(results, notes)
        return _write(folder, results, notes, settings)


def _is_ours(path: Path) -> bool:
    if path.name == STORE:
        return is_store(path)
    return is_report(path, "Modes") if path.name == REPORT else begins_with(path, "source,window_start,")


def _compared(folder: Path | None, settings: dict[str, Any], append: bool, is_stored: bool) -> list[str]:
    """Say if the folder's tables were made with other settings, and refuse to add to them."""
    earlier = read_manifest(folder).get(COMMAND, {}).get("settings") if folder else None
    changed = ", ".join(name for name, value in settings.items() if earlier and earlier.get(name) != value)
    if append and folder is None:
        raise InputError("There is nothing to append to. Give the output folder.")
    if append and folder and (changed or not is_stored) and (folder / TABLES[0]).exists():
        cause = f"were made with other settings ({changed})" if changed else f"are not in {STORE}"
        raise InputError(
            f"{folder}: its results {cause}, so new ones cannot be appended. "
            "Choose another --out, or give all the files and leave out --append."
        )
    return [f"The settings changed ({changed}), so no row of the earlier tables was kept."] if changed else []


def _on_files(archive: Archive, results: Results, passed_over: int) -> list[str]:
    notes = []
    if (reused := results.count - archive.analysed) > 0:
        notes.append(f"{counted(reused, 'window')} came from earlier runs, and {archive.analysed} from this one.")
    if archive.left_out:
        notes.append(f"Left out {counted(archive.left_out, 'file')} of earlier runs; --append would keep their rows.")
    if passed_over:
        notes.append(f"Passed over {counted(passed_over, 'file')} not named like a record; a pattern takes any name.")
    return notes


def _identification(results: Results, notes: list[str]) -> Identification:
    names, sensors, tally = tuple(results.sensors), tuple(results.sensors.values()), results.tally
    reused = max(results.count - results.archive.analysed, 0)
    return Identification(
        *results.kept(), names, tuple(results.ignored), tuple(tally.refused), sensors, tally, reused, tuple(notes)
    )


def _write(folder: Path, results: Results, notes: list[str], settings: dict[str, Any]) -> Identification:
    store, units = results.archive.store, [each for each in results.archive.order if isinstance(each, Unit)]
    store.save(anyway=True)
    check_folder(folder, COMMAND, OUTPUTS, (), _is_ours, OUTPUTS)  # The work may have taken hours.
    with writing_together(folder, OUTPUTS) as write:
        for index, frames in enumerate(results):
            for name, frame in zip(TABLES, frames, strict=True):
                write(name, table_bytes(frame, header=not index))
        result = _identification(results, notes)
        write(REPORT, _report(results, result).encode())
    facts = {"name": settings["name"], "channels": [asdict(each) for each in result.sensors], "settings": settings}
    claim_folder(folder, COMMAND, OUTPUTS, (), _is_ours, **facts)
    store.forget_others({file.path for unit in units for file, _ in unit.files}, {unit.key for unit in units})
    return result


def _report(results: Results, result: Identification) -> str:
    from vivjax.report.identify import identify_report, window_section

    archive, job = results.archive, results.archive.job
    method, sections = job.analysis.method, []
    for unit, start in results.first_ok[: 1 if method in CLASSICAL else None]:
        detail = next((each for each in archive.details if (each.source, each.start) == (unit.name, start)), None)
        pending = None if detail else _read_again(job, unit, start)
        if detail := detail or (pending and job.analysis.detail(pending)):
            rows = next(each for each in archive.store.rows(unit) if each.windows[0]["window_start"] == start)
            sections.append(window_section(detail, *tables.frames(rows, result.channels)[:2]))
        sections += classical_sections(pending, method) if pending and method in CLASSICAL else []
    frames = result.modes, result.candidates, result.windows
    facts = [*result.facts(), NOTES[method]]
    return identify_report(job.reader.site.name, facts, sections, *frames, result.refused, results.stride)


def _read_again(job: Job, unit: Unit, start: str) -> Pending | None:
    """None if its file has changed or gone since: the tables matter more than a drawing."""
    try:
        usable = (each for each in job.pending(unit, {}) if each.window.status == "ok")
        return next((each for each in usable if each.window.start == start), None)
    except InputError:
        return None
