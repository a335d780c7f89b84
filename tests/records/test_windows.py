"""Clocks, windows and faulty measurements."""

import numpy as np
import pandas as pd
import pytest

from vivjax.errors import InputError
from vivjax.records import open_record, windows

FS, SIZE = 20, 2000
VALUES = np.random.default_rng(0).normal(size=(3 * SIZE, 3))


def frame(fs=FS):
    return pd.DataFrame(VALUES.copy(), columns=list("abc")).assign(time=np.arange(len(VALUES)) / fs)


def cut(table):
    return list(windows(open_record(table), SIZE / FS))


def middle(table):
    """The second of three windows, once the others are seen to be untouched."""
    first, window, last = cut(table)
    assert (first.start, window.start, last.start, first.notes, last.notes) == ("0", "100", "200", (), ())
    np.testing.assert_array_equal(first.samples, VALUES[:SIZE])
    np.testing.assert_array_equal(last.samples, VALUES[-SIZE:])
    return window


@pytest.mark.parametrize(
    ("count", "lengths"),
    [(10, [None]), (500, [500]), (3998, [2000, 1998]), (4000, [2000] * 2), (4002, [2000] * 2), (2500, [2000, None])],
)
def test_window_lengths(count, lengths):
    found = cut(frame()[:count])
    assert [None if window.samples is None else len(window.samples) for window in found] == lengths
    assert [window.status == "ok" for window in found] == [length is not None for length in lengths]


@pytest.mark.parametrize("window_s", [0, -1, np.nan, 0.1])
def test_impossible_window(window_s):
    with pytest.raises(InputError, match="--window"):
        windows(open_record(frame()), window_s)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -9999, 9.97e36, -8888])
def test_isolated_bad_value_is_interpolated(bad):
    table, expected = frame(), VALUES.copy()
    table.loc[2500, "b"] = bad
    expected[2500, 1] = VALUES[[2499, 2501], 1].mean()
    window = middle(table)
    np.testing.assert_allclose(window.samples, expected[SIZE:-SIZE])
    assert len(window.notes) == 1 and window.notes[0].startswith("b: 1 ")


def test_counts_that_look_like_sentinels_and_real_shocks_are_kept():
    values = (1000 * VALUES[:SIZE]).round()
    values[5, 0] = -999
    values[100:110, 1] += 1e5 * np.sin(np.arange(1, 11)) * 0.7 ** np.arange(10)
    (window,) = windows(open_record(values, fs=FS))
    np.testing.assert_array_equal(window.samples, values)


@pytest.mark.parametrize(
    ("rows", "values", "cause"),
    [
        (slice(2000, 4000), 0.0, "dead"),
        (slice(2500, 2800), 0.3, "stuck for 300"),
        (slice(2000, 4000), VALUES[2000:4000, 0], "duplicates a"),
        (slice(2000, 4000), -9999, "2000 of 2000 samples are missing"),
        (slice(2000, 4000, 10), np.nan, "200 of 2000"),
        (slice(2000, 4000), np.arange(2000), "counter"),
    ],
    ids=range(6),
)
def test_faulty_channel_is_dropped_for_one_window(rows, values, cause):
    table = frame()
    table.iloc[rows, 1] = values
    window = middle(table)
    assert [channel.name for channel in window.channels] == ["a", "c"]
    assert window.notes[0].startswith("b dropped") and cause in window.notes[0]
    np.testing.assert_array_equal(window.samples, VALUES[SIZE:-SIZE, ::2])


def test_no_usable_channel():
    table = frame()
    table.iloc[2000:4000, :3] = 1.0
    window = middle(table)
    assert (window.status, window.samples, len(window.notes)) == ("no usable channel", None, 3)


@pytest.mark.parametrize("stamp", [None, np.nan, -1e9, 1e9])
def test_lost_row_keeps_later_samples_in_place(stamp):
    table = frame()
    table.loc[3000, "time"] = stamp or 0
    window = middle(table.drop(3000) if stamp is None else table)
    assert window.notes == ("all channels: 1 missing sample interpolated",)
    np.testing.assert_array_equal(window.samples[1001:], VALUES[3001:4000])


def test_gap_spoils_only_its_window():
    window = middle(frame().drop(range(2500, 2600)))
    assert window.status.startswith("gap: 5 s") and window.samples is None


def test_long_gap_is_one_entry():
    table = frame()
    table.loc[4000:, "time"] += 1e7
    assert [(w.start, w.status) for w in cut(table)[2:]] == [("200", "no data for 1e+07 s"), ("10000200", "ok")]


def test_repeated_and_unordered_rows_are_put_right():
    window = middle(frame().iloc[np.r_[:2600, 2500:3000, 3100:3200, 3000:3100, 3200:6000]])
    assert window.notes == ("rows sorted by time", "100 rows with a repeated time stamp left out")
    np.testing.assert_array_equal(window.samples, VALUES[SIZE:-SIZE])


def test_clock_set_back_spoils_only_its_window():
    table = frame()
    again = table[2500:2700].assign(a=0.5)
    assert "repeated with different values" in middle(pd.concat([table[:2700], again, table[2700:]])).status


@pytest.mark.parametrize(("fs", "digits"), [(30, 2), (128, 3), (128, 2), (31.25, 2), (51.2, 3), (80, 2), (20, 0)])
def test_rounded_stamps_give_the_true_rate(fs, digits):
    record = open_record(frame(fs).round({"time": digits}))
    assert (record.fs, record.sample_count) == (fs, len(VALUES))


def test_rounded_stamps_with_a_gap():
    record = open_record(frame(30).round({"time": 2}).drop(range(100, 150)))
    assert record.fs == 30
    np.testing.assert_array_equal(record.read(150), VALUES[150:])


def test_changing_rate_is_refused():
    with pytest.raises(InputError, match="rate changes"):
        open_record(frame().assign(time=np.cumsum(np.repeat([0.05, 0.04], 3000))))


@pytest.mark.parametrize(("first", "step"), [(0, 1), (0, 50), (5e8, 50), (0, 5e7)])
def test_time_in_no_stated_unit_needs_the_rate(first, step):
    table = frame().assign(time=first + step * np.arange(len(VALUES)))
    with pytest.raises(InputError, match=r"no stated unit.*--fs"):
        open_record(table)
    assert open_record(table, fs=20).fs == pytest.approx(20, rel=1e-12)


def test_time_in_a_stated_unit():
    assert open_record(frame(FS / 1000).rename(columns={"time": "time_ms"})).fs == 20


def test_slowly_logged_rotor_speed_is_interpolated():
    rpm = np.linspace(9, 12, len(VALUES))
    logged = np.where((np.arange(len(rpm)) % 20 == 0) & (rpm < 11.2), rpm, np.nan)
    first, _, last = cut(frame().assign(rpm=logged))
    np.testing.assert_allclose(first.rpm[:1980], rpm[:1980])
    assert (last.status, last.rpm) == ("ok", None)
