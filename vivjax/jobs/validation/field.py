"""Directions 3 and 5: what can be checked on records with no known modes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vivjax.classical import Settings
from vivjax.jobs.prepare import prepare
from vivjax.jobs.validation.corpus import FEWEST_WINDOWS, Corpus, duration_s, recut
from vivjax.jobs.validation.methods import Ssi, frequencies, part_of, preprocessed
from vivjax.modal.metrics import ModeSet
from vivjax.modal.spectra import fourier
from vivjax.validation import shapes
from vivjax.validation.families import family_of, find_families, members, share_pct, trend

TARGET_MAC = 0.99
THRESHOLDS = {
    "strict": Ssi(settings=Settings(frequency_tolerance=0.005, least_mac=0.95, least_share=0.7, chance=0.01)),
    "loose": Ssi(settings=Settings(frequency_tolerance=0.02, least_mac=0.6, least_share=0.2, chance=1.0)),
    "12 block rows": Ssi(settings=Settings(block_rows=12)),
    "40 block rows": Ssi(settings=Settings(block_rows=40)),
    "SSI-DATA": Ssi("ssi-data"),
}
CUTS = {"shifted by half": (1, 0.5), "3 joined": (3, 0), "3 joined, shifted": (3, 1.5), "6 joined": (6, 0)}
Found = list[ModeSet]  # For each window of the corpus.


class Reference(NamedTuple):
    """What SSI-COV finds in the raw windows."""

    found: Found
    families_hz: np.ndarray
    members_hz: np.ndarray  # [window, family]; NaN where absent.
    rpm: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return np.isfinite(self.members_hz)

    @property
    def names(self) -> list[str]:
        return [f"{each:.3g} Hz" for each in self.families_hz]


def reference_of(corpus: Corpus, least_share: float) -> Reference:
    found = Ssi()(corpus.windows)
    families_hz = find_families(frequencies(found), least_share)
    rpm = np.array([prepare([each], None)[0].speed.rpm for each in corpus.windows])
    return Reference(found, families_hz, members(frequencies(found), families_hz), rpm)


def audit(corpus: Corpus, reference: Reference, least_share: float) -> tuple[pd.DataFrame, np.ndarray]:
    """The percentage of windows that show each family under each change, and whether it survives [change, family].

    It survives if the families that are sought afresh under that change include it.
    """
    rows, survives = [], []
    for kind, name, found in _audited(corpus, reference):
        afresh = find_families(frequencies(found), least_share)
        family = family_of(afresh, reference.families_hz)
        survives.append(np.isin(np.arange(len(reference.families_hz)), family))
        shares = 100 * np.isfinite(members(frequencies(found), reference.families_hz)).mean(0)
        lost = [each for each, kept in zip(reference.names, survives[-1], strict=True) if not kept]
        rows.append(
            {"changed": kind, "to": name, "windows": len(found)}
            | dict(zip(reference.names, shares, strict=True))
            | {"lost": ", ".join(lost), "new_hz": ", ".join(f"{each:.3g}" for each in afresh[family < 0])}
        )
    return pd.DataFrame(rows), np.array(survives[1:])


def _audited(corpus: Corpus, reference: Reference) -> Iterator[tuple[str, str, Found]]:
    yield "nothing", "", reference.found
    for name, method in THRESHOLDS.items():
        yield "thresholds", name, method(corpus.windows)
    for name, windows in preprocessed(corpus.windows):
        yield "preprocessing", name, Ssi()(windows)
    for name, (size, shift) in CUTS.items():
        if len(pieces := list(recut(corpus.windows, size, shift))) >= FEWEST_WINDOWS:
            yield "boundaries", name, Ssi()(pieces)


def family_table(corpus: Corpus, reference: Reference, survives: np.ndarray) -> pd.DataFrame:
    rows = []
    for hz, own, survived in zip(reference.families_hz, reference.members_hz.T, survives.T, strict=True):
        slope = trend(own, reference.rpm)
        rows.append({
            "family_hz": hz, "scatter_pct": 100 * np.nanstd(own) / hz, "windows_pct": share_pct(np.isfinite(own)),
            "dates": len(set(corpus.dates[np.isfinite(own)])),
            "rpm_slope": slope.slope, "slope_low": slope.low, "slope_high": slope.high, "in_rotor_speed": slope.verdict,
            "audits_survived": int(survived.sum()), "audits": len(survived),
        })  # fmt: skip
    return pd.DataFrame(rows)


def first_family(found: Found, reference: Reference) -> Found:
    """Each window's modes in the lowest of the families that are nearly as common as any."""
    counts = reference.present.sum(0)
    first = np.argmax(counts >= 0.5 * counts.max())
    return [part_of(each, family_of(each.frequency, reference.families_hz) == first) for each in found]


def shape_table(corpus: Corpus, reference: Reference, found: Found) -> pd.DataFrame:
    """The first family's MAC against SSI's shapes and the CSD's singular vectors, in the windows where both have it."""
    rows = []
    pairs = zip(corpus.windows, first_family(found, reference), first_family(reference.found, reference), strict=True)
    for pending, own, other in pairs:
        window = pending.window
        assert window.samples is not None
        if len(own.frequency):
            vectors = shapes.svd_modes(fourier(window.samples, window.fs), duration_s(window), own)
            against = {"SSI": other, "SVD": vectors}
            rows += [(name, *shapes.agreement(own, each)) for name, each in against.items() if len(each.frequency)]
    table = pd.DataFrame(rows, columns=["against", "compared", "mac"]).astype({"mac": float})
    table["compared"] = table.compared.map({True: "subspaces", False: "single shapes"})
    grouped = table.assign(above=100.0 * (table.mac > TARGET_MAC)).groupby(["against", "compared"], as_index=False)
    return grouped.agg(
        windows=("mac", "size"),
        median_mac=("mac", "median"),
        least_mac=("mac", "min"),
        above_target_pct=("above", "mean"),
    )


def persistence(
    corpus: Corpus, reference: Reference, found: Found, variants: Mapping[str, Mapping[str, Found]]
) -> pd.DataFrame:
    """Direction 5: of the windows in which SSI has a family, the percentage in which a variant has it too."""

    def row(kind: str, name: str, modes: Sequence[ModeSet], chosen: np.ndarray) -> dict[str, Any]:
        served = np.isfinite(members(frequencies(modes), reference.families_hz))
        shares = [share_pct(own[mask & chosen]) for own, mask in zip(served.T, reference.present.T, strict=True)]
        return {"across": kind, "variant": name} | dict(zip(reference.names, shares, strict=True))

    rows = [row("windows", date, found, corpus.dates == date) for date in dict.fromkeys(corpus.dates)]
    every = np.ones(len(found), bool)
    rows += [row(kind, name, modes, every) for kind, each in variants.items() for name, modes in each.items()]
    return pd.DataFrame(rows)
