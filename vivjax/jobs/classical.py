"""`vivjax identify --method ssi-cov|ssi-data|fdd`: one window to its rows, and to its part of the report."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vivjax import classical
from vivjax.jobs import tables
from vivjax.jobs.prepare import Pending, Prepared, prepare
from vivjax.modal.evidence import Candidate
from vivjax.modal.identification import Identified

if TYPE_CHECKING:
    from vivjax.report.page import Section

CLASSICAL = classical.METHODS
METHOD_NOTES = {
    "ssi-cov": "Modes are clusters of stable poles from covariance-driven SSI. They have no intervals.",
    "ssi-data": "Modes are clusters of stable poles from data-driven SSI. They have no intervals.",
    "fdd": "Modes are peaks of the singular values of the CSD, each fitted along its shape. They have no intervals.",
}


def classical_rows(pending: Pending, method: str) -> tables.Rows:
    """What one window, of any status, adds to the three tables. Standard deviations and dispersion stay empty."""
    if pending.window.status != "ok":
        return tables.unanalysed(pending.window)
    (prepared,) = prepare([pending], None)
    return _rows(pending, prepared, classical.identify(method=method, **arguments_of(pending, prepared)))


def classical_sections(pending: Pending, method: str) -> list["Section"]:
    """The report's sections for a window whose status is ok. The sweep costs up to 20 times `classical_rows`."""
    from vivjax.report.classical import classical_report
    from vivjax.report.identify import measured_curves

    window, (prepared,) = pending.window, prepare([pending], None)
    swept = classical.sweep(method=method, **arguments_of(pending, prepared))
    return classical_report(f"{window.source} at {window.start}", swept, measured_curves(prepared.spectrum))


def arguments_of(pending: Pending, prepared: Prepared) -> dict[str, Any]:
    """For `classical.identify`. The samples are raw; only the rotor's speed is shared with the default method."""
    window = pending.window
    return {"samples": window.samples, "fs": window.fs, "band_hz": pending.band_hz, "rotor": prepared.speed.rotor}


def _rows(pending: Pending, prepared: Prepared, result: classical.Result) -> tables.Rows:
    spectrum = prepared.spectrum
    candidates = [
        Candidate(hz * spectrum.duration_s, np.nan, damping, np.nan, shape / spectrum.unit, np.nan, np.nan, reason)
        for hz, damping, shape, _, reason in zip(*result.candidates, strict=True)
    ]
    return tables.analysed(pending.window, prepared, Identified(candidates, []))
