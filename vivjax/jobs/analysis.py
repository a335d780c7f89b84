"""Windows to rows, by any method. This is the only place where `identify` calls into `modal` and `classical`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from vivjax.errors import InputError
from vivjax.jobs import tables
from vivjax.jobs.classical import CLASSICAL, METHOD_NOTES, classical_rows
from vivjax.jobs.cleaners import load_cleaner
from vivjax.jobs.models import Run, load_model
from vivjax.jobs.prepare import Pending, prepare
from vivjax.modal.cleaner import Cleaner
from vivjax.modal.identification import METHODS, Identified, find_modes
from vivjax.modal.propose import Model
from vivjax.report.summary import Detail

Analysed = tuple[tables.Rows, Detail | None]
MOST_CHANNELS = 512  # The network holds about ten CSDs at once, which at this size is 7 GB.
NOTES = METHOD_NOTES | {
    "refined": "Modes were proposed by the network and refined by maximum likelihood. ± gives 95% intervals.",
    "network": "Modes are the network's proposals, unrefined. They have no intervals.",
}


@dataclass(frozen=True, eq=False)
class Analysis:
    """A method and its networks. The classical methods have none."""

    method: str
    model: Model | None = None
    cleaner: Cleaner | None = None

    def __call__(self, batch: Sequence[Pending]) -> list[Analysed]:
        """Each window's rows and, where the method gives it for nothing, what a report draws of it."""
        if self.method in CLASSICAL:
            return [(classical_rows(each, self.method), None) for each in batch]
        if wide := next((each.window for each in batch if len(each.window.channels) > MOST_CHANNELS), None):
            raise InputError(
                f"{wide.source}: {len(wide.channels)} channels, and the method {self.method} takes up to "
                f"{MOST_CHANNELS}. Name fewer in a site file."
            )
        prepared = prepare([each for each in batch if each.window.status == "ok"], self.cleaner)
        spectra, inputs = [each.spectrum for each in prepared], [each.inputs for each in prepared]
        found = zip(prepared, find_modes(self.model, spectra, inputs, self.method), strict=True)
        results: list[Analysed] = []
        for window in (each.window for each in batch):
            if window.status != "ok":
                results.append((tables.unanalysed(window), None))
                continue
            ready, identified = next(found)
            results.append((tables.analysed(window, ready, identified), tables.detail(window, ready, identified)))
        return results

    def detail(self, pending: Pending) -> Detail:
        """What a report draws of a window whose status is ok."""
        drawn = None if self.method in CLASSICAL else self([pending])[0][1]
        return drawn or tables.detail(pending.window, prepare([pending], None)[0], Identified([], []))


def load_analysis(method: str, model: Model | str | os.PathLike[str] | None = None, cleaner: Run = None) -> Analysis:
    if method not in (*METHODS, *CLASSICAL):
        raise InputError(f"Unknown method {method!r}. Use one of: {', '.join((*METHODS, *CLASSICAL))}.")
    if method not in CLASSICAL:
        return Analysis(method, model if isinstance(model, Model) else load_model(model), load_cleaner(cleaner))
    if model is not None or cleaner is not None:
        raise InputError(f"The method {method} uses no network. Leave out --model and --cleaner, or --method.")
    return Analysis(method)
