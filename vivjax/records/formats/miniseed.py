"""miniSEED 2 and 3. Samples stay in the logger's counts, as the file holds no sensitivity."""

from pathlib import Path

import pandas as pd

from vivjax.errors import InputError
from vivjax.records import limits
from vivjax.records.formats.extras import from_extra
from vivjax.records.formats.waveforms import Piece, Waveform, aligned
from vivjax.records.table import Column, Table, Undecided, chosen_names, listing

# By the middle letter of a channel's code. The other letters are tilt, weather and the logger's own health.
_QUANTITIES = {"N": "acceleration", "H": "velocity", "L": "velocity", "P": "velocity", "S": "strain"}
_MOST_BYTES_A_BYTE = 7  # Steim-2 packs up to seven samples of four bytes into four.


def read(path: Path, variable: str | None) -> Table:
    pymseed = from_extra("pymseed", "formats")
    limits.check_unpacked(_MOST_BYTES_A_BYTE * path.stat().st_size)
    with pymseed.MS3TraceList.from_buffer(path.read_bytes(), unpack_data=True) as traces:
        found = {
            ".".join(pymseed.sourceid2nslc(trace.sourceid)): [
                (segment.starttime, segment.samprate, segment.take_np_datasamples()) for segment in segments
            ]
            for trace in traces
            if (segments := [each for each in trace if each.samprate > 0 and each.sampletype in ("i", "f", "d")])
        }
    if not found:
        raise InputError("it holds no samples. Copy or export it again.")
    names = _choose(list(found), variable)
    first_ns = min(start_ns for name in names for start_ns, _, _ in found[name])
    waveforms = [
        Waveform(
            Column(name, quantity=_quantity(name)),
            [Piece.of((start_ns - first_ns) / 1e9, fs, values) for start_ns, fs, values in found[name]],
        )
        for name in names
    ]
    return aligned(waveforms, pd.Timestamp(first_ns, tz="UTC"), [name for name in found if name not in names])


def _quantity(name: str) -> str | None:
    return _QUANTITIES.get(name.replace("_", "")[-2:-1])


def _choose(names: list[str], variable: str | None) -> list[str]:
    options = f"Choose with --variable, which takes patterns such as '*.HN?', from: {listing(names)}."
    if variable is not None:
        if not (found := chosen_names(names, variable)):
            raise InputError(f"it has no channel {variable!r}. {options}")
        return found
    found = [name for name in names if _quantity(name)] or names
    if len({_quantity(name) for name in found}) > 1:
        raise Undecided(f"it holds sensors of several kinds. {options}")
    return found
