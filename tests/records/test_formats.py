"""Binary formats, arrays and DataFrames."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from vivjax.errors import InputError
from vivjax.records import load_site, open_record, windows
from vivjax.records.formats import parquet, tdms

VALUES = np.random.default_rng(0).normal(size=(1000, 3))
SECONDS = np.arange(1000) / 25
START = pd.Timestamp("2024-01-31 12:00", tz="UTC")


def dated_frame():
    index = pd.date_range(START, periods=len(VALUES), freq="40ms").tz_convert("Asia/Tokyo")
    return pd.DataFrame(VALUES, index=index, columns=list("abc"))


def write_tdms(path, lag_s=0):
    with TdmsWriter(path) as writer:
        for piece in np.split(VALUES, 4):
            for lag, name, values in zip([0, 0, lag_s], "abc", piece.T, strict=True):
                start = START.to_datetime64() + np.timedelta64(lag, "s")
                properties = {"wf_increment": 0.04, "wf_start_time": start, "unit_string": "mm/s^2"}
                writer.write_segment([ChannelObject("tower", name, 1000 * values, properties)])
        writer.write_segment([ChannelObject("weather", "rain", np.ones(4), {"wf_increment": 10.0})])


WRITERS = {
    "a.parquet.gzip": lambda path: dated_frame().to_parquet(path, compression="gzip"),
    "a.PARQUET": lambda path: pd.DataFrame(VALUES, index=SECONDS, columns=list("abc")).to_parquet(path),
    "time.npy": lambda path: np.save(path, np.column_stack([SECONDS, VALUES])),
    "rate.npz": lambda path: np.savez(path, data=VALUES, fs=25, heights=[1, 2, 3]),
    "vectors.npz": lambda path: np.savez(path, t=SECONDS, wind=SECONDS, **dict(zip("abc", VALUES.T, strict=True))),
    "rows.mat": lambda path: savemat(path, {"rz": VALUES.T, "t": SECONDS, "phi": np.ones((6, 80))}),
    "struct.mat": lambda path: savemat(path, {"run": {"acc": VALUES, "dt": 0.04}}),
    "a.tdms": write_tdms,
}


@pytest.mark.parametrize("name", WRITERS)
def test_round_trip(tmp_path, name):
    WRITERS[name](tmp_path / name)
    record = open_record(tmp_path / name)
    assert (record.source, record.fs, record.sample_count) == (str(tmp_path / name), 25, 1000)
    assert record.start == (START if name in ("a.parquet.gzip", "a.tdms") else 0)
    np.testing.assert_allclose(record.read(100, 700), VALUES[100:700], rtol=1e-14)


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_file_is_refused(tmp_path, name):
    WRITERS[name](tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:20])
    with pytest.raises(InputError, match=name):
        open_record(tmp_path / name)


@pytest.mark.parametrize("name", ["long.parquet", "long.tdms"])
def test_long_files_are_read_in_any_order_from_threads(tmp_path, monkeypatch, name):
    monkeypatch.setattr(parquet, "SMALL_FILE_VALUES", 0)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 64)
    monkeypatch.setattr(tdms, "SMALL_FILE_VALUES", 0)
    dated_frame().to_parquet(tmp_path / "long.parquet", row_group_size=300)
    write_tdms(tmp_path / "long.tdms")
    record = open_record(tmp_path / name)
    spans = [(0, 500), (500, 1000), *np.sort(np.random.default_rng(1).integers(0, 1001, (40, 2)))]
    with ThreadPoolExecutor(2) as pool:
        for (start, stop), piece in zip(spans, pool.map(lambda span: record.read(*span), spans), strict=True):
            np.testing.assert_allclose(piece, VALUES[start:stop], rtol=1e-14)


def test_file_lost_midway_spoils_only_later_windows(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    each = windows(open_record(tmp_path / "a.npy", fs=25), 20)
    assert next(each).status == "ok"
    (tmp_path / "a.npy").unlink()
    assert next(each).status.startswith("unreadable")


def test_tdms_channels_that_start_apart_are_aligned(tmp_path):
    write_tdms(tmp_path / "a.tdms", lag_s=2)
    (window,) = windows(open_record(tmp_path / "a.tdms"))
    assert window.notes == ("only 2 to 40 s of the window analysed: samples are missing outside that",)
    np.testing.assert_allclose(window.samples, np.column_stack([VALUES[50:, :2], VALUES[:-50, 2]]), rtol=1e-14)


def test_several_arrays_need_a_choice(tmp_path):
    np.savez(tmp_path / "a.npz", raw=VALUES, filtered=-VALUES, fs=25, channels=list("abc"), rpm=np.full(1000, 9.0))
    with pytest.raises(InputError, match=r"--variable from: raw \(1000 x 3\), filtered"):
        open_record(tmp_path / "a.npz")
    (window,) = windows(open_record(tmp_path / "a.npz", variable="filtered"))
    assert [channel.name for channel in window.channels] == list("abc")
    np.testing.assert_array_equal(window.samples, -VALUES)
    np.testing.assert_array_equal(window.rpm, 9)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", VALUES.astype(object))
    np.savez(tmp_path / "a.npz", data=VALUES.astype(object))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="bject"):
            open_record(tmp_path / name, fs=25)


def test_frame_with_a_time_index():
    record = open_record(dated_frame())
    assert (record.fs, record.start) == (25, START)
    np.testing.assert_array_equal(record.read(), VALUES)


@pytest.mark.parametrize(
    ("source", "fs", "cause"),
    [
        ("absent.csv", None, "absent.csv: no such file"),
        (VALUES, None, "sample rate is unknown.*--fs"),
        (VALUES, -1, "impossible"),
        (dated_frame(), 20, "25 Hz, but --fs says 20 Hz"),
        (np.zeros((1000, 1025)), 25, "1025 channels, and the limit is 1024"),
        (VALUES * 1j, 25, "real numbers"),
    ],
    ids=range(6),
)
def test_refusals_name_the_cause(source, fs, cause):
    with pytest.raises(InputError, match=cause):
        open_record(source, fs=fs)


@pytest.mark.parametrize(
    ("name", "fs", "shape", "start"),
    [
        ("lysefjord_sim/BridgeData.mat", 15, (54000, 5), "0"),
        ("turbine_tower/good_tdms_1.tdms", 30, (18000, 8), "2020-04-09T22:00:00Z"),
        ("turbine_nacelle/df-20231203_020000.parquet.gzip", 31.25, (56250, 3), "2023-12-03T02:00:00Z"),
        ("file_layouts/good_tdms_2.tdms", 250, (15000, 8), "0"),
        ("heritage_court/dherita2.asc", 40, (13108, 8), "0"),
    ],
)
def test_public_records(shared, name, fs, shape, start):
    record = open_record(shared / "data" / name, fs=fs if name.endswith(".asc") else None)
    found = list(windows(record))
    assert (record.fs, record.read().shape, found[0].start) == (fs, shape, start)
    assert {(window.status, window.notes) for window in found} == {("ok", ())}


def test_openfast_record_with_its_site(shared):
    path = shared / "openfast/benchmark/wind04_1.parquet"
    (window,) = windows(open_record(path, site=load_site(path.with_name("site.toml"))))
    frame = pd.read_parquet(path)
    np.testing.assert_array_equal(window.samples, frame.filter(regex="^[xyz]_"))
    np.testing.assert_array_equal(window.rpm, frame["rpm"])
