"""Channels, saved in each binary format. A frame here has a `time` column of UTC dates, then evenly sampled columns."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
from nptdms import ChannelObject, TdmsWriter
from scipy.io import netcdf_file, savemat


class Trace(NamedTuple):
    name: str
    values: np.ndarray
    fs: float
    start: pd.Timestamp
    unit: str = "m/s^2"


def traces_of(frame: pd.DataFrame) -> list[Trace]:
    fs = round((len(frame) - 1) / (frame.time.iloc[-1] - frame.time.iloc[0]).total_seconds(), 3)
    return [
        Trace(name, frame[name].to_numpy(), fs, frame.time.iloc[0], "rpm" if name == "rpm" else "m/s^2")
        for name in frame.columns[1:]
    ]


def write_tdms(path: Path, traces: list[Trace], segments: int = 20) -> None:
    def segment(number: int) -> Iterator[ChannelObject]:
        for each in traces:
            timing = {
                "wf_increment": 1 / each.fs,
                "wf_start_time": each.start.to_datetime64(),
                "unit_string": each.unit,
            }
            yield ChannelObject("tower", each.name, np.array_split(each.values, segments)[number], timing)

    with TdmsWriter(path) as writer:
        for number in range(segments):
            writer.write_segment(list(segment(number)))


def write_hdf5(path: Path, traces: list[Trace]) -> None:
    with h5py.File(path, "w", track_order=True) as file:
        for each in traces:
            dataset = file.create_dataset(
                f"tower/{each.name}", data=each.values, compression="gzip", compression_opts=1
            )
            dataset.attrs.update({"sampling_rate": each.fs, "start_time": each.start.isoformat(), "units": each.unit})


def write_uff(path: Path, traces: list[Trace], binary: bool = True) -> None:
    import pyuff

    first = min(each.start for each in traces)
    sets = [
        {"type": 58, "binary": int(binary), "func_type": 1, "id1": each.name, "data": each.values}
        | {"x": (each.start - first).total_seconds() + np.arange(len(each.values)) / each.fs, "abscissa_spacing": 1}
        | {"rsp_node": node, "rsp_dir": 1, "ref_node": 0, "ref_dir": 0, "abscissa_spec_data_type": 17}
        | {"ordinate_spec_data_type": 19 if each.unit == "rpm" else 12, "ordinate_axis_units_lab": each.unit}
        | {"orddenom_spec_data_type": 0}
        for node, each in enumerate(traces, 1)
    ]
    path.unlink(missing_ok=True)
    pyuff.UFF(str(path)).write_sets(sets, mode="add")


def write_miniseed(path: Path, traces: list[Trace], version: int = 2) -> None:
    """The format has no names, so channels become stations S00, S01... in the order in which they first occur."""
    from pymseed import DataEncoding, MS3TraceList

    written, names = MS3TraceList(), list(dict.fromkeys(each.name for each in traces if each.unit != "rpm"))
    for each in traces:
        if each.name in names:
            source = f"FDSN:XX_S{names.index(each.name):02}__H_N_E"
            written.add_data(source, each.values.astype(float), "d", each.fs, starttime=each.start.value)
    written.to_file(path, overwrite=True, encoding=DataEncoding.FLOAT64, format_version=version)


def _seconds(frame: pd.DataFrame) -> np.ndarray:
    return (frame.time - frame.time.iloc[0]).dt.total_seconds().to_numpy()


def _vectors(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    return {"t": _seconds(frame)} | {name: frame[name].to_numpy() for name in frame.columns[1:]}


def _matrix(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    values = frame.iloc[:, 1:]
    return {
        "data": values.to_numpy(),
        "channels": np.array(values.columns, "S"),
        "fs": np.array(traces_of(frame)[0].fs),
    }


def _hdf5_matrix(path: Path, frame: pd.DataFrame) -> None:
    matrix = _matrix(frame)
    with h5py.File(path, "w") as file:
        file.create_dataset("run/data", data=matrix.pop("data").T).attrs.update(matrix)


def _mat_73(path: Path, frame: pd.DataFrame) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in _vectors(frame).items():
            file.create_dataset(f"run/{name}", data=values[None]).attrs["MATLAB_class"] = np.bytes_("double")
        file["run"].attrs["MATLAB_class"] = np.bytes_("struct")
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\0\x02IM")


def _netcdf(path: Path, frame: pd.DataFrame) -> None:
    with netcdf_file(path, "w") as file:
        file.createDimension("time", None)
        for name, values in _vectors(frame).items():
            variable = file.createVariable("time" if name == "t" else name, "d", ("time",))
            variable[:] = values if name == "t" else (values - 1) / 2
            if name == "t":
                variable.units = f"seconds since {frame.time.iloc[0]:%Y-%m-%d %H:%M:%S.%f}"
            else:
                variable.scale_factor, variable.add_offset = 2.0, 1.0


def _openfast(path: Path, frame: pd.DataFrame) -> None:
    names = ["Time", *("RotSpeed" if name == "rpm" else name for name in frame.columns[1:])]
    head = "\nPredictions\n\n" + "\t".join(names) + "\n(s)\t" + "\t".join(f"({each.unit})" for each in traces_of(frame))
    np.savetxt(path, np.column_stack(list(_vectors(frame).values())), "%.9E", "\t", header=head, comments="")


WAVEFORMS: dict[str, Callable[[Path, list[Trace]], None]] = {
    "segments.tdms": write_tdms,
    "datasets.h5": write_hdf5,
    "binary.uff": write_uff,
    "version 2.mseed": write_miniseed,
}
FORMATS: dict[str, Callable[[Path, pd.DataFrame], object]] = {
    **{name: lambda path, frame, write=write: write(path, traces_of(frame)) for name, write in WAVEFORMS.items()},  # type: ignore[misc]
    "text.uff": lambda path, frame: write_uff(path, traces_of(frame), binary=False),
    "version 3.mseed": lambda path, frame: write_miniseed(path, traces_of(frame), version=3),
    "time index.parquet": lambda path, frame: frame.set_index("time").to_parquet(path),
    "fields.npy": lambda path, frame: np.save(path, pd.DataFrame(_vectors(frame)).to_records(index=False)),
    "matrix.npz": lambda path, frame: np.savez_compressed(path, allow_pickle=False, **_matrix(frame)),
    "vectors.npz": lambda path, frame: np.savez(path, allow_pickle=False, **_vectors(frame)),
    "struct.mat": lambda path, frame: savemat(path, {"run": _vectors(frame)}, do_compression=True),
    "version 7.3.mat": _mat_73,
    "matrix.h5": _hdf5_matrix,
    "classic.nc": _netcdf,
    "OpenFAST.out": _openfast,
}
