"""Run a plan's cases in parallel into one folder, and take up where an earlier attempt stopped.

Every result is written atomically, so a case is finished exactly when its files exist. The tables are made anew from
those files each time.
"""

import io
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from vivjax.errors import InputError
from vivjax.files import write_atomically, write_table
from vivjax.records.formats.openfast import from_extra
from vivjax.records.table import naming
from vivjax.simulate.openfast import runs
from vivjax.simulate.openfast.plan import Case, Plan, wind_name
from vivjax.simulate.openfast.programs import RunError
from vivjax.simulate.openfast.runs import OperatingPoint

_SLOWEST_RPM = 0.5  # A slower rotor has stopped, and one turn of it would take minutes to simulate.

Task = Callable[[Path], None]  # Takes a scratch folder.


class Outcome(NamedTuple):
    cases: pd.DataFrame  # A row for each finished case.
    references: pd.DataFrame  # A row for each mode of each wind speed.
    failures: dict[str, str]  # By the name of the case or reference.
    resumed: int  # Cases that were finished before.


@contextmanager
def claimed(out: Path, identity: Mapping[str, Any]) -> Iterator[None]:
    """Hold the folder against other processes, if it is empty or holds this same campaign."""
    filelock, saved = from_extra("filelock"), out / "settings.json"
    text = json.dumps(identity, indent=2) + "\n"
    lock = filelock.FileLock(out / ".lock", blocking=False)
    with naming(str(out)):
        out.mkdir(parents=True, exist_ok=True)
        if not saved.exists() and any(not path.name.startswith(".") for path in out.iterdir()):
            raise InputError("it holds other files. Choose a new or empty folder for --out.")
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError("another run is writing there. Wait for it, or choose another folder.") from error
    try:
        if saved.exists():
            _check_same(saved, json.loads(text))
        else:
            write_atomically(saved, text.encode())
        yield
    finally:
        lock.release()


def _check_same(saved: Path, wanted: dict[str, Any]) -> None:
    with naming(str(saved)):
        try:
            before = dict(json.loads(saved.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError("it is damaged, or not from vivjax. Choose another folder for --out.") from error
        if changed := [key for key in wanted if before.get(key) != wanted[key]]:
            raise InputError(
                f"the cases in this folder were made with another {', '.join(changed)}. "
                "Repeat the earlier settings, or choose another folder for --out."
            )


def run_campaign(plan: Plan, out: Path, jobs: int, progress_bar: bool) -> Outcome:
    """Simulate what is missing in a claimed folder, then linearise round the mean state of each wind speed."""
    shutil.rmtree(out / "scratch", ignore_errors=True)
    run = partial(_run_all, plan, out / "scratch", jobs, progress_bar)
    missing = [case for case in plan.cases if not _is_finished(plan, case, out)]
    failures = run({case.name: partial(_simulate, plan, case, out) for case in missing})
    finished = [case for case in plan.cases if _is_finished(plan, case, out)]
    cases = pd.DataFrame([_statistics(case, out) for case in finished])
    if finished and plan.settings.pairs:
        write_table(out / "pairs/cases.csv", pd.DataFrame([_pair_statistics(case, out) for case in finished]))
    points = _operating_points(cases) if finished and plan.settings.references else []
    stale = [point for point in points if _reference(point, out) is None]
    failures |= run(
        {f"{wind_name(point.wind_m_s)}_reference": partial(_linearise, plan, point, out) for point in stale}
    )
    tables = [table for point in points if (table := _reference(point, out)) is not None]
    references = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    if not failures:
        shutil.rmtree(out / "scratch", ignore_errors=True)
    return Outcome(cases, references, failures, len(plan.cases) - len(missing))


def _run_all(plan: Plan, scratch: Path, jobs: int, progress_bar: bool, tasks: Mapping[str, Task]) -> dict[str, str]:
    """Returns the failures. Threads are enough, as the work is done by other programs."""
    with ThreadPoolExecutor(jobs) as pool:
        try:
            futures = {name: pool.submit(_attempt, task, name, scratch) for name, task in tasks.items()}
            for future in tqdm(as_completed(futures.values()), total=len(tasks), disable=not (progress_bar and tasks)):
                future.result()
        except BaseException:
            plan.programs.stop.set()
            pool.shutdown(cancel_futures=True)
            raise
    return {name: cause for name, future in futures.items() if (cause := future.result())}


def _attempt(task: Task, name: str, scratch: Path) -> str | None:
    """Returns why the task failed, and then keeps its folder."""
    with naming(str(scratch)):
        scratch.mkdir(exist_ok=True)
        # A new name each time, as the programs of a killed attempt may still be writing.
        folder = Path(tempfile.mkdtemp(prefix=f"{name}.", dir=scratch))
    try:
        task(folder)
    except (RunError, InputError, OSError) as error:
        return str(error)
    shutil.rmtree(folder, ignore_errors=True)
    return None


def record_path(case: Case, out: Path) -> Path:
    return out / f"{case.name}.parquet"


def _pair_path(case: Case, out: Path) -> Path:
    return out / "pairs" / f"{case.pair_name}.npz"


def _reference_path(point: OperatingPoint, out: Path) -> Path:
    return out / "references" / f"{wind_name(point.wind_m_s)}.csv"


def _is_finished(plan: Plan, case: Case, out: Path) -> bool:
    return record_path(case, out).is_file() and (not plan.settings.pairs or _pair_path(case, out).is_file())


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """The libraries meet a damaged file with errors of almost any type."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{path}: it is damaged ({error}). Delete it, and run the command again.") from error


def _simulate(plan: Plan, case: Case, out: Path, folder: Path) -> None:
    record, pair = runs.simulate_case(plan, case, folder)
    if pair is not None:
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, **pair)
        write_atomically(_pair_path(case, out), content.getvalue())
    write_atomically(record_path(case, out), record.to_parquet(index=False))


def _statistics(case: Case, out: Path) -> dict[str, Any]:
    path = record_path(case, out)
    with _reading(path):
        record = pd.read_parquet(path, columns=["wind_m_s", "rpm", "pitch_deg"]).astype(float)
    return {
        "source": path.name,
        "wind": case.wind_m_s,
        "seed": case.seed,
        "wind_mean": record.wind_m_s.mean(),
        "turbulence_intensity": record.wind_m_s.std() / record.wind_m_s.mean(),
        "rpm_mean": record.rpm.mean(),
        "rpm_std": record.rpm.std(),
        "pitch_mean_deg": record.pitch_deg.mean(),
    }


def _pair_statistics(case: Case, out: Path) -> dict[str, Any]:
    path = _pair_path(case, out)
    with _reading(path), np.load(path) as pair:
        rms = {f"{run}_rms": np.sqrt(np.mean((pair[run] * pair["scale"]) ** 2)) for run in ("rotating", "standstill")}
        speed = {"rpm_mean": pair["rpm"].mean(), "rpm_std": pair["rpm"].std()}
    return {"source": path.name, "wind": case.wind_m_s, "seed": case.seed, **speed, **rms}


def _operating_points(cases: pd.DataFrame) -> list[OperatingPoint]:
    means = cases.groupby("wind", sort=False)[["rpm_mean", "pitch_mean_deg"]].mean()
    return [OperatingPoint(*row) for row in means.itertuples()]


def _linearise(plan: Plan, point: OperatingPoint, out: Path, folder: Path) -> None:
    if point.rpm < _SLOWEST_RPM:
        raise RunError(f"the rotor all but stood still ({point.rpm:.2g} rpm). Give a higher wind speed.")
    write_table(_reference_path(point, out), runs.linearise(plan, point, folder).assign(**point._asdict()))


def _reference(point: OperatingPoint, out: Path) -> pd.DataFrame | None:
    """The saved modes, unless a case that has finished since then moved the operating point."""
    path = _reference_path(point, out)
    if not path.is_file():
        return None
    with _reading(path):
        table = pd.read_csv(path)
        return table if np.allclose(table[list(point._fields)], point) else None
