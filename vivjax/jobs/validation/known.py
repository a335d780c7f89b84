"""Directions 1 and 2: records whose modes are known, from our simulator and from OpenFAST."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import MANIFEST
from vivjax.jobs import corpus, pairs
from vivjax.jobs.listing import list_records
from vivjax.jobs.prepare import Pending
from vivjax.jobs.sources import open_sources
from vivjax.jobs.validation.methods import Method, part_of
from vivjax.modal.metrics import ModeSet, matches, score
from vivjax.simulate import TowerSpec, draw_tower
from vivjax.training.runs import CONFIG_FILE
from vivjax.validation.bound import cramer_rao, median_error
from vivjax.validation.fingerprints import SAME, fingerprint

STREAM = 6  # Of random numbers; training draws on others.
BOUND, OTHER = "Cramer-Rao bound", "other"
LISTS = ("cases.csv", MANIFEST)  # They lie beside records.


class Case(NamedTuple):
    pending: Pending
    truth: ModeSet
    groups: np.ndarray  # Of each mode. Those of `OTHER` have no shape, and are neither sought nor false.


def scores(cases: Sequence[Case], methods: Mapping[str, Method]) -> Iterator[dict[str, Any]]:
    """A row for each method and group of modes. False modes are counted over all groups."""
    groups = sorted({group for case in cases for group in case.groups} - {OTHER})
    for name, method in methods.items():
        found = list(zip(cases, method([case.pending for case in cases]), strict=True))
        false = np.mean([_false_count(*each) for each in found])
        for group in groups:
            row = score((part_of(case.truth, case.groups == group), modes) for case, modes in found)
            yield {"modes": group, "method": name} | row | {"false_per_window": false}


def _false_count(case: Case, found: ModeSet) -> int:
    spare = np.ones(len(found.frequency), bool)
    spare[[j for _, j in matches(part_of(case.truth, case.groups != OTHER), found)]] = False
    others, rest = part_of(case.truth, case.groups == OTHER), part_of(found, spare)
    shapeless = (each._replace(shapes=np.ones((len(each.frequency), 1))) for each in (others, rest))
    return int(spare.sum()) - len(matches(*shapeless))


def synthetic(values: dict[str, Any], seed: int, methods: Mapping[str, Method]) -> pd.DataFrame:
    """Direction 1. Every channel has the same white noise, as the bound assumes."""
    rows = []
    for number, (name, changes) in enumerate(values["cases"].items()):
        spec = TowerSpec(nuisance=0.0, noise_spread_db=0.0, **changes)
        drawn = [
            draw_tower(np.random.default_rng([seed, STREAM, number, each]), spec) for each in range(values["count"])
        ]
        truths = [ModeSet(each.frequency_hz, each.damping_ratio, each.shapes) for each in drawn]
        cases = [
            Case(corpus.pending_of(one), truth, np.array(one.groups)) for one, truth in zip(drawn, truths, strict=True)
        ]
        own = list(scores(cases, methods))
        groups, hz, damping, snr_db = (
            np.concatenate([getattr(each, field) for each in drawn])
            for field in ("groups", "frequency_hz", "damping_ratio", "snr_db")
        )
        bounds = 100 * np.array(list(map(cramer_rao, hz * spec.duration_s, damping, snr_db)))
        for group in np.unique(groups):
            frequency, zeta = map(median_error, bounds[groups == group].T)
            own.append({"modes": group, "method": BOUND, "frequency_error_pct": frequency, "damping_error_pct": zeta})
        rows += [{"case": name} | row for row in sorted(own, key=lambda row: row["modes"])]
    return pd.DataFrame(rows)


def read_openfast(folder: str) -> list[Case]:
    """The first window of each record that truth.csv names, as `vivjax simulate openfast` writes them."""
    path, site = Path(folder) / "truth.csv", Path(folder) / "site.toml"
    remedy = "Give --config.openfast.path a folder that `vivjax simulate openfast` wrote, with its references."
    try:
        truth = pd.read_csv(path, dtype={"source": str, "group": str, "frequency_hz": float, "damping_ratio": float})
        runs = {source: rows[["group", "frequency_hz", "damping_ratio"]] for source, rows in truth.groupby("source")}
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path}: cannot read the references ({error}). {remedy}") from error
    cases = []
    for source, rows in runs.items():
        pending = next(iter(open_sources(Path(folder) / source, site if site.exists() else None)))
        if pending.window.status != "ok":
            raise InputError(f"{Path(folder) / source}: {pending.window.status}. Mend it, or take it out of {path}.")
        real, imaginary = (
            truth.reindex(rows.index, columns=[f"shape_{part}_{each.name}" for each in pending.window.channels]).fillna(
                0
            )
            for part in ("re", "im")
        )
        shapes = real.to_numpy(float) + 1j * imaginary.to_numpy(float)
        if not shapes[rows.group != OTHER].any(1).all():
            raise InputError(f"{path}: a mode of {source} has no shape on that record's channels. {remedy}")
        known = ModeSet(rows.frequency_hz.to_numpy(), rows.damping_ratio.to_numpy(), shapes)
        cases.append(Case(pending, known, rows.group.to_numpy()))
    if not cases:
        raise InputError(f"{path} lists no modes. {remedy}")
    return cases


def training_paths(runs: Sequence[str]) -> list[str]:
    """What the run folders among `runs` were trained on."""
    paths = []
    for config in filter(Path.exists, (Path(run) / CONFIG_FILE for run in runs)):
        try:
            paths.append(json.loads(config.read_bytes())["data"]["path"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{config}: cannot read what it was trained on ({error!r}). Copy it again.") from error
    return list(dict.fromkeys(filter(None, paths)))


def unshared(cases: list[Case], paths: Sequence[str], trained_on: Sequence[Pending]) -> tuple[list[Case], list[str]]:
    """The cases that share neither samples nor a wind seed with any training data, and what was compared."""
    prints = [fingerprint(each.window.samples) for each in trained_on if each.window.samples is not None]
    seeds, unread = set[int](), list[str]()
    for path in paths:
        try:
            files = [Path(each) for each in list_records([path])[0] if not each.endswith(LISTS)]
            listed = {folder: _wind_seeds(folder) for folder in {each.parent for each in files}}
            seeds |= {listed[each.parent][each.name] for each in files if each.name in listed[each.parent]}
            for each in files:
                prints += map(fingerprint, _samples_of(each, unread))
        except InputError as error:
            unread.append(str(error))
    own_seeds, known = _wind_seeds(Path(cases[0].pending.window.source).parent), np.array(prints)

    def shares(case: Case) -> bool:
        window = case.pending.window
        assert window.samples is not None
        return own_seeds.get(Path(window.source).name) in seeds or (known @ fingerprint(window.samples)).max() > SAME

    shared = [Path(case.pending.window.source).name for case in cases if shares(case)]
    compared = f"{len(prints)} training records or windows and {len(seeds)} wind seeds"
    facts = [
        f"{len(shared)} OpenFAST runs SHARE A SOURCE with training, and are not scored: {', '.join(shared)}."
        if shared
        else f"None of the {len(cases)} OpenFAST runs shares a source with {compared}."
    ]
    if unread:
        facts.append(f"NOT COMPARED: {len(unread)} files or folders of training data. The first: {unread[0]}")
    if not paths:
        facts.append("Only this corpus was compared. Name the weights' training files with --config.openfast.training.")
    return [case for case in cases if Path(case.pending.window.source).name not in shared], facts


def _wind_seeds(folder: Path) -> dict[str, int]:
    if not (path := folder / "cases.csv").exists():
        return {}
    try:
        return pd.read_csv(path, index_col="source").seed.to_dict()
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: cannot read the columns source and seed ({error}). Restore the file.") from error


def _samples_of(path: Path, unread: list[str]) -> list[np.ndarray]:
    """A pair's rotating half, or a record's windows. Why a record cannot be read is added to `unread`."""
    if path.suffix == ".npz":
        with suppress(InputError):  # It is no pair, but may be a record.
            return [pairs.read_records(path).turning]
    sources = open_sources(path, seek_rotor=False)
    samples = [each.window.samples for each in sources if each.window.samples is not None]
    unread += sources.refused
    return samples
