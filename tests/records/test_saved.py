"""Seeded properties: whatever is saved comes back, however it was saved, and damage never gives a traceback."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.faults import UNALIGNED
from benchmarks.recorded import FORMATS, WAVEFORMS, Trace
from benchmarks.saved import TABLES, TEXTS, TIMES, save_text
from vivjax.errors import InputError
from vivjax.records import Site, load_scada, open_record, parse_times, read_frame, windows

WRITERS = TABLES | FORMATS
# Seconds before the clocks of Europe go forward and back, and before a midnight whose dates read both ways.
STARTS = ["2024-03-31 00:59:55Z", "2024-10-27 00:59:55Z", "2024-02-01 23:59:55Z"]


def drawn(rng):
    """A record of any size, rate, level and offset."""
    count, fs = rng.integers(600, 900), rng.choice([10, 20, 25, 50])
    values = 10.0 ** rng.uniform(-6, 1) * (rng.normal(size=(count, rng.integers(1, 6))) + rng.normal())
    times = pd.date_range(rng.choice(STARTS).item(), periods=count, freq=f"{1000 // fs}ms")
    frame = pd.DataFrame(values).add_prefix("x_").assign(rpm=rng.uniform(5, 15, count).round(3))
    return pd.concat([pd.Series(times, name="time"), frame], axis=1), values, fs


def spelled(frame, way):
    spell, keys = TIMES[way]
    return frame.assign(time=spell(pd.DatetimeIndex(frame.time))), replace(Site(), **keys)


def by_name(record):
    return record.read()[:, np.argsort([channel.name for channel in record.channels])]


@pytest.mark.parametrize(("seed", "name"), list(enumerate([*TEXTS, *TEXTS])))
def test_text_round_trip(tmp_path, seed, name):
    rng = np.random.default_rng(seed)
    frame, values, fs = drawn(rng)
    saved, site = spelled(frame, rng.choice([way for way in TIMES if "unstated" not in way]))
    record = open_record(save_text(tmp_path, name, saved), site=site)
    assert (record.fs, record.start) == (fs, frame.time[0])
    np.testing.assert_array_equal(by_name(record), values)
    np.testing.assert_array_equal(record.stretch().rpm, frame.rpm)


@pytest.mark.parametrize(("seed", "name"), list(enumerate([*WRITERS, *WRITERS])))
def test_binary_round_trip(tmp_path, seed, name):
    frame, values, fs = drawn(np.random.default_rng(seed))
    WRITERS[name](tmp_path / name, frame)
    record = open_record(tmp_path / name)
    assert record.fs == fs
    assert record.start in (frame.time[0], 0)
    np.testing.assert_allclose(record.read(), values, rtol=1e-8, atol=1e-15)  # OpenFAST's text has ten digits.
    assert (record.rotor_column is None) == name.endswith(".mseed")


@pytest.mark.parametrize(("seed", "name"), list(enumerate(TEXTS)))
def test_slow_tables_round_trip(tmp_path, seed, name):
    """With columns of words, which have spaces and digits in them."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-10-26 22:00Z", periods=40, freq="10min")
    table = pd.DataFrame({"time": times, "state": rng.choice(["Run 1", "Störung 20"], 40)})
    table = table.assign(rpm_mean=rng.uniform(5, 15, 40).round(3), power=rng.uniform(0, 3000, 40).round(1))
    saved, site = spelled(table, rng.choice(list(TIMES)))
    path = save_text(tmp_path, name, saved)
    scada = load_scada(path, site)
    np.testing.assert_array_equal(scada.rpm, table.rpm_mean)
    np.testing.assert_allclose(
        scada.origin.timestamp() + scada.middle_s - 300, times.map(pd.Timestamp.timestamp), 1e-12
    )
    frame = read_frame(path).rename(columns=str.lower)
    assert list(frame.state.str.strip()) == list(table.state)
    assert list(parse_times(frame.time, site).dt.round("s")) == list(times)
    np.testing.assert_array_equal(frame.power, table.power)


@pytest.mark.parametrize("name", [*WRITERS, "plain.csv", "UTF-16.txt", "gzip.csv.gz", "zip.csv.zip", "zstd.csv.zst"])
def test_a_cut_file_gives_true_samples_or_a_message(tmp_path, name):
    rng = np.random.default_rng(0)
    frame, values, _ = drawn(rng)
    WRITERS[name](tmp_path / name, frame) if name in WRITERS else save_text(tmp_path, name, frame)
    content = (tmp_path / name).read_bytes()
    for size in [0, *rng.integers(1, len(content), 6)]:
        path = tmp_path / f"{size} {name}"
        path.write_bytes(content[:size])
        try:
            found = open_record(path).read()
        except InputError as error:
            assert str(path) in str(error)
        else:
            known = np.isfinite(found[:-1])  # The last number of a text may have lost digits.
            true = values[: len(found) - 1, : found.shape[1]]
            np.testing.assert_allclose(found[:-1][known], true[known], rtol=1e-8, atol=1e-15)


@pytest.mark.parametrize("name", UNALIGNED)
@pytest.mark.parametrize(("lag_s", "fs"), [(2.0, 20), (0.0125, 20), (0.0, 50)])
def test_own_rates_and_starts_keep_the_phase(tmp_path, name, lag_s, fs):
    def motion(time_s):
        return np.sin(2 * np.pi * 3.1 * time_s) + np.cos(2 * np.pi * 0.37 * time_s)

    start = pd.Timestamp("2024-01-31 12:00Z")
    late = Trace("b", 2 * motion(lag_s + np.arange(60 * fs) / fs), fs, start + pd.Timedelta(seconds=lag_s))
    speed = Trace("rpm", np.full(1200, 12.0), 20, start, "rpm")
    UNALIGNED[name](tmp_path / name, [Trace("a", motion(np.arange(1200) / 20), 20, start), late, speed])
    record = open_record(tmp_path / name)
    first, second = record.read(100, 1100).T
    assert record.fs == 20
    np.testing.assert_allclose(second, 2 * first, atol=2e-3)  # The filter's ripple, and its 4096 phases.
    assert any("resampled" in note for note in record.notes) == (lag_s != 2)
    np.testing.assert_equal(record.stretch(100, 1100).rpm, None if name.endswith(".mseed") else 12.0)


def test_a_gap_between_traces_is_listed_and_spoils_only_its_window(tmp_path):
    values, start = np.random.default_rng(0).normal(size=6000), pd.Timestamp("2024-01-31 12:00Z")
    pieces = [Trace("a", values[:3000], 20, start), Trace("a", values[3200:], 20, start + pd.Timedelta("160s"))]
    WAVEFORMS["version 2.mseed"](tmp_path / "XX.S00..HNE.D.2024.031", pieces)
    record = open_record(tmp_path / "XX.S00..HNE.D.2024.031")
    assert record.gaps.tolist() == [[3000, 3200]]
    first, broken, last = windows(record, 100)
    assert broken.status.startswith("gap: 10 s")
    np.testing.assert_array_equal(np.r_[first.samples, last.samples][:, 0], np.r_[values[:2000], values[4000:]])
