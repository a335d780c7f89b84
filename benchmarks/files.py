"""Save records, SCADA files, site files and mode tables in many ways, and count what vivjax makes of them.

    python -m benchmarks.files YARDSTICKS [--seed 100] [--only KIND...]

YARDSTICKS holds `referee/`, whose simulated towers and campaigns are the clean files. Prints a Markdown table, and
each file that did not give the clean one's result.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import vivjax
from benchmarks import faults
from benchmarks.recorded import FORMATS
from benchmarks.saved import TABLES, TEXTS, TIMES, save_text
from vivjax.records import Site, Window, load_scada, load_site, with_scada

SAME, NOTED, REFUSED, WIDER = "same", "same, with a note", "refused, with the cause", "differs, with a note"
MISREAD, TRACEBACK = "SILENT MISREAD", "TRACEBACK"
# Five minutes before the clocks of Europe change in spring and in autumn, and a date that reads both ways.
STARTS = {"harmonic": "2024-03-31 00:55Z", "parked": "2024-10-27 00:55Z", "messy": "2024-02-01 12:00Z"}
AMBIGUOUS = {"day first, unstated": "day or the month first"}


class Case(NamedTuple):
    name: str
    outcome: Callable[[], str]
    cause: str | None = None  # What a refusal must say, where one is right.


def judged(case: Case) -> tuple[str, str]:
    try:
        return case.outcome(), ""
    except vivjax.InputError as error:
        return REFUSED if case.cause and case.cause in str(error) else "refused needlessly", str(error)
    except Exception as error:
        return TRACEBACK, repr(error)


def referee(yardsticks: Path, script: str, *arguments: object) -> None:
    subprocess.run([sys.executable, yardsticks / "referee" / script, *map(str, arguments)], check=True)


def spelled(frame: pd.DataFrame, column: str, way: str) -> pd.DataFrame:
    return frame.assign(**{column: TIMES[way][0](pd.DatetimeIndex(frame[column]))})


def tower(yardsticks: Path, folder: Path, scenario: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    referee(yardsticks, "towers.py", folder, "--scenario", scenario, "--count", 1, "--seed", seed)
    frame = pd.read_csv(folder / f"{scenario}_000.csv")
    times = pd.Timestamp(STARTS[scenario]) + pd.to_timedelta((1000 * frame.time).round(), "ms")
    return frame.assign(time=times), pd.read_csv(folder / "truth.csv")


def shapes(modes: pd.DataFrame) -> pd.DataFrame:
    """Complex shapes by channel, whatever the case and spaces of the names."""
    parts = [modes.filter(like=f"shape_{part}_") for part in ("re", "im")]
    names = [name[9:].lower().replace(" ", "_") for name in parts[0]]
    return pd.DataFrame(parts[0].to_numpy() + 1j * parts[1].to_numpy(), columns=names)


def same_modes(clean: pd.DataFrame, path: Path, site: Site, start: str | None = None) -> str:
    found = vivjax.identify(path, site=site).modes
    return SAME if are_alike(found, clean) and (not start or found.window_start[0] in (start, "0")) else MISREAD


def are_alike(found: pd.DataFrame, clean: pd.DataFrame, most_std: float = 0.1, least_mac: float = 0.999) -> bool:
    """As many modes, each within `most_std` of its standard deviations, and with the same shape."""
    ours, theirs = (shapes(each).dropna(axis=1) for each in (found, clean))
    ours = ours[theirs.columns] if set(ours) == set(theirs) else ours
    if ours.shape != theirs.shape:
        return False
    errors = [(found.frequency_hz - clean.frequency_hz) / clean.frequency_std_hz]
    errors.append((found.damping_ratio - clean.damping_ratio) / clean.damping_std)
    mac = np.abs((ours.to_numpy().conj() * theirs.to_numpy()).sum(axis=1)) ** 2
    return bool(np.abs(errors).max() < most_std and mac.min() > least_mac)


def repaired(clean: pd.DataFrame, path: Path, site: Site) -> str:
    """A fault costs samples, so the yardstick is the clean record less those that the notes say were left out."""
    result = vivjax.identify(path, site=site)
    window = result.windows.iloc[0]
    if window.status != "ok":
        raise vivjax.InputError(window.status)
    clean = clean[:-1] if "last line is cut short" in window.notes else clean
    seconds = (clean.time - clean.time[0]).dt.total_seconds()
    ends = [float(each) for each in (re.findall(r"only (\S+) to (\S+) s", window.notes) or [(0, np.inf)])[-1]]
    kept = clean[seconds.between(ends[0] - 0.01, ends[1] - 0.01)].drop(
        columns=re.findall(r"(\w+) dropped", window.notes)
    )
    if not window.notes:
        return SAME if are_alike(result.modes, vivjax.identify(kept, site=site).modes) else MISREAD
    return NOTED if are_alike(result.modes, vivjax.identify(kept, site=site).modes, 1, 0.95) else WIDER


def at_a_wrong_rate(path: Path) -> str:
    vivjax.identify(path, fs=25)
    return MISREAD


def records(yardsticks: Path, folder: Path, seed: int) -> Iterator[Case]:
    for number, scenario in enumerate(STARTS):
        frame, _ = tower(yardsticks, folder, scenario, seed)
        site = Site(band_hz=(0.1, 4))  # It names no channel, so that each column must be told apart.
        clean = vivjax.identify(frame, site=site).modes
        same = partial(same_modes, clean, start=clean.window_start[0])
        for index, name in enumerate(TEXTS):  # Each way of saving meets another spelling of time in each record.
            way = list(TIMES)[(index + 5 * number) % len(TIMES)]
            path = save_text(folder, name, spelled(frame, "time", way))
            yield Case(
                f"{scenario}, {way}, {name}", partial(same, path, replace(site, **TIMES[way][1])), AMBIGUOUS.get(way)
            )
        for way, (_, keys) in TIMES.items():
            path = save_text(folder, "plain.csv", spelled(frame, "time", way))
            yield Case(f"{scenario}, {way}", partial(same, path, replace(site, **keys)), AMBIGUOUS.get(way))
        for name, write in (TABLES | FORMATS).items():
            write(folder / name, frame)
            expected = vivjax.identify(frame.drop(columns="rpm"), site=site).modes if "mseed" in name else clean
            yield Case(f"{scenario}, {name}", partial(same_modes, expected, folder / name, site, clean.window_start[0]))
        for name, change in faults.HARMLESS.items():
            yield Case(
                f"{scenario}, {name}", partial(same_modes, clean, save_text(folder, "plain.csv", change(frame)), site)
            )
        path = save_text(folder, "plain.csv", frame)
        yield Case(f"{scenario}, wrong --fs", partial(at_a_wrong_rate, path), "--fs says 25")


def faulty_records(yardsticks: Path, folder: Path, seed: int) -> Iterator[Case]:
    parked, _ = tower(yardsticks, folder, "parked", seed + 1)
    for scenario in STARTS:
        frame, truth = tower(yardsticks, folder, scenario, seed)
        site = Site(band_hz=(0.1, 4))
        changes = faults.FAULTS | {
            f"earthquake x{gain}": partial(faults.with_earthquake, truth=truth, gain=gain) for gain in (5, 50)
        }
        if frame.rpm.any():
            changes["rotor stop"] = partial(faults.with_rotor_stop, parked=parked)
        for name, change in changes.items():
            change(frame).to_csv(folder / "faulty.csv", index=False)
            cause = "gap" if name == "a gap in the middle" else None
            yield Case(f"{scenario}, {name}", partial(repaired, frame, folder / "faulty.csv", site), cause)
        for path in *faults.unaligned_files(folder, frame), *faults.cut_files(folder, frame):
            clean = frame.drop(columns="rpm") if "mseed" in path.name else frame
            yield Case(f"{scenario}, {path.name}", partial(repaired, clean, path, site))
        if scenario != "messy":
            path = save_text(folder, "plain.csv", spelled(frame, "time", "local"))
            yield Case(f"{scenario}, local time in no zone", partial(repaired, frame, path, site), "daylight saving")


def scada_files(yardsticks: Path, folder: Path, seed: int) -> Iterator[Case]:
    def outcome(path: Path, site: Site, table: pd.DataFrame) -> str:
        scada = load_scada(path, site)
        for row in table.itertuples():
            window = with_scada(Window("", row.time.isoformat()[:19] + "Z", 0.1, np.zeros((60, 1))), scada)
            found = [np.nan if window.rpm is None else window.rpm.mean(), window.rpm_doubt, window.yaw_deg]
            if not np.allclose(found, [row.rpm_mean, row.rpm_std, row.yaw]):
                return MISREAD
        return SAME

    rng = np.random.default_rng(seed)
    for start in STARTS.values():
        times = pd.date_range(pd.Timestamp(start) - pd.Timedelta("85min"), periods=18, freq="10min")
        ranges = {"wind_speed": (3, 20), "rpm_mean": (6, 16), "rpm_std": (0.1, 1), "yaw": (0, 360), "power": (0, 3000)}
        table = pd.DataFrame({"time": times} | {name: rng.uniform(*ends, 18).round(3) for name, ends in ranges.items()})
        for way, (_, keys) in TIMES.items():
            for name in TEXTS:
                path = save_text(folder, name, spelled(table, "time", way))
                yield Case(
                    f"{start}, {way}, {name}",
                    partial(outcome, path, replace(Site(), **keys), table),
                    AMBIGUOUS.get(way),
                )
        for name, write in TABLES.items():
            write(folder / name, table)
            yield Case(f"{start}, {name}", partial(outcome, folder / name, Site(), table))


def site_files(yardsticks: Path, folder: Path, seed: int) -> Iterator[Case]:
    frame, _ = tower(yardsticks, folder, "harmonic", seed)
    text = '# Höhe in m\nname = "T22"\n' + (folder / "site.toml").read_text()
    record, clean = save_text(folder, "plain.csv", frame), vivjax.identify(frame, site=folder / "site.toml").modes
    head, _, channels = text.partition("[channels]\n")
    ways: dict[str, tuple[str | bytes, str | None]] = {
        **{encoding: (text.encode(encoding), None) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
        "CRLF": (text.replace("\n", "\r\n"), None),
        "tabs and empty lines": (text.replace(" = ", "\t=\t").replace("\n", " \n\n"), None),
        "upper case": (text.upper(), None),
        "spaces in names": (
            head + "[channels]\n" + channels.replace("x_", '"X ').replace("y_", '"y ').replace("m = {", 'm" = {'),
            None,
        ),
        "channels reversed": (head + "[channels]\n" + "\n".join(channels.splitlines()[::-1]), None),
        "single quotes": (text.replace('"', "'"), None),
        "curly quotes": (text.replace('"T22"', "\u201cT22\u201d"), "straight quotes"),
        "decimal comma in the band": (text.replace("0.1", "0,1"), "band_hz is [0, 1, 4]"),
        "decimal comma in a height": (text.replace("= 17", "= 17,5"), "decimal points"),
        "unit after a height": (text.replace("= 17", '= "17 m"'), "without quotes or unit"),
        "misspelt key": (text.replace("height_m", "height"), "Did you mean height_m"),
        "misspelt channel": (text.replace("x_17m", "x_71m"), "'x_71m', which this file lacks"),
    }
    for name, (content, cause) in ways.items():
        (folder / "saved.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        yield Case(name, lambda: same_modes(clean, record, load_site(folder / "saved.toml")), cause)


def mode_tables(yardsticks: Path, folder: Path, seed: int) -> Iterator[Case]:
    """A day of a campaign, across the hour that autumn repeats. Its modes and conditions are saved in the same way."""

    def outcome(modes: Path, conditions: Path, site: Site) -> str:
        found = vivjax.track(modes, conditions=conditions, site=site)
        if not (found.tracks.track.equals(clean.tracks.track) and found.residuals.shape == clean.residuals.shape):
            return MISREAD
        ours, theirs = (each.residuals.select_dtypes("number") for each in (found, clean))
        times = (pd.to_datetime(each.residuals.iloc[:, 0], format="ISO8601").dt.round("s") for each in (found, clean))
        return SAME if np.allclose(ours, theirs, atol=1e-4, equal_nan=True) and pd.Series.equals(*times) else MISREAD

    referee(yardsticks, "campaign.py", folder, "--days", 1, "--seed", seed)
    tables = {}
    for name, column in ("modes", "window_start"), ("conditions", "time"):
        (folder / name).mkdir()
        table = pd.read_csv(folder / f"{name}.csv")
        times = pd.to_datetime(table[column], utc=True)
        tables[name, column] = table.assign(
            **{column: times + (pd.Timestamp("2024-10-26 12:00Z") - pd.Timestamp("2026-01-01T00:00Z"))}
        )
    clean = vivjax.track(tables["modes", "window_start"], conditions=tables["conditions", "time"])
    pairs = [(name, list(TIMES)[index % len(TIMES)]) for index, name in enumerate(TEXTS)]
    for name, way in pairs + [("plain.csv", way) for way in TIMES]:
        paths = [
            save_text(folder / kind, name, spelled(table, column, way)) for (kind, column), table in tables.items()
        ]
        yield Case(f"{way}, {name}", partial(outcome, paths[0], paths[1], replace(Site(), **TIMES[way][1])))
    for name, write in TABLES.items():
        for (kind, _), table in tables.items():
            write(folder / kind / name, table)
        yield Case(name, partial(outcome, folder / "modes" / name, folder / "conditions" / name, Site()))


KINDS: dict[str, Callable[[Path, Path, int], Iterator[Case]]] = {
    "records": records,
    "faulty": faulty_records,
    "scada": scada_files,
    "sites": site_files,
    "modes": mode_tables,
}


def main(yardsticks: Path, seed: int, only: list[str]) -> None:
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for kind in only:
            for case in KINDS[kind](yardsticks, Path(scratch), seed):
                outcome, message = judged(case)
                rows.append({"kind": kind, "outcome": outcome})
                if outcome not in (SAME, NOTED, REFUSED):
                    print(f"{kind}: {case.name}: {outcome} {message}", flush=True)
    counts = pd.DataFrame(rows).value_counts().unstack(fill_value=0).reindex(only)
    counts = counts.reindex(
        columns=list(dict.fromkeys([SAME, NOTED, WIDER, REFUSED, *counts, MISREAD, TRACEBACK])), fill_value=0
    )
    print(f"| | tried | {' | '.join(counts.columns)} |\n|{'---|' * (len(counts.columns) + 2)}")
    for kind, row in counts.iterrows():
        print(f"| {kind} | {row.sum()} | {' | '.join(map(str, row))} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("yardsticks", type=Path)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    main(**vars(parser.parse_args()))
