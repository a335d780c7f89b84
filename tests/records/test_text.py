"""Text files as people save them give the numbers of the clean file, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

from vivjax.errors import InputError
from vivjax.records import open_record, windows

COUNT = 400
VALUES = np.random.default_rng(0).normal(size=(COUNT, 2)).round(4)
SECONDS = np.arange(COUNT) / 20
START = pd.Timestamp("2024-03-25 23:59:50", tz="UTC")
DATES = START + pd.to_timedelta(50 * np.arange(COUNT), unit="ms")


def table(times=SECONDS, header="time"):
    return f"{header},x,y,rpm\n" + "".join(f"{t},{x},{y},12.5\n" for t, (x, y) in zip(times, VALUES, strict=True))


@pytest.fixture
def opened(tmp_path):
    def write_and_open(text, **options):
        (tmp_path / "record.csv").write_bytes(text.encode())
        return open_record(tmp_path / "record.csv", **options)

    return write_and_open


SAVED = {
    "clean": lambda text: text,
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: '"' + text.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned": lambda text: " " + text.replace(",", "   ").replace("\n", "\n "),
    "spaces and decimal commas": lambda text: text.replace(",", " ").replace(".", ","),
    "padded cells": lambda text: text.replace(",", " , "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty rows": lambda text: text.replace("\n1.0,", "\n\n,,,\n1.0,") + ",,,\n\n",
    "title": lambda text: "Tower T22, March\nDate,2024-03-25,,\nGain,20,,\n\n" + text,
    "commented header": lambda text: "# Tower T22\n# " + text,
    "units row": lambda text: text.replace("rpm\n", "rpm\ns,m/s²,m/s^2,rpm\n"),
    "units in names": lambda text: text.replace("time,x,y,rpm", "Time (s),x [m/s2],y [m/s2],Rotor Speed (RPM)"),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "some trailing separators": lambda text: text.replace("\n1", ",\n1"),
    "header repeated": lambda text: text.replace("\n5.0,", "\ntime,x,y,rpm\n5.0,"),
    "footer": lambda text: text + "End of data\n",
    "no last line end": lambda text: text[:-1],
    "cut last line": lambda text: text + "20.0,0.1",
    "typeset minus": lambda text: text.replace(",-", ",\u2212"),
    "index column": lambda text: "".join(f"{i - 1 if i else ''},{row}\n" for i, row in enumerate(text.split())),
}


@pytest.mark.parametrize("way", SAVED)
def test_saved_any_way(opened, way):
    record = opened(SAVED[way](table()))
    (window,) = windows(record)
    assert (record.fs, window.start, len(window.notes)) == (20, "0", way == "cut last line")
    assert [channel.name for channel in window.channels] == ["x", "y"]
    np.testing.assert_array_equal(window.samples, VALUES)
    np.testing.assert_array_equal(window.rpm, 12.5)


EPOCH_MS = round(START.timestamp() * 1000) + 50 * np.arange(COUNT)
STAMPS = {
    "iso": [date.isoformat() for date in DATES],
    "zone": [date.isoformat() for date in DATES.tz_convert("Europe/Berlin")],
    "utc suffix": DATES.strftime("%Y-%m-%d %H:%M:%S.%f UTC"),
    "day first": DATES.strftime("%d/%m/%Y %H:%M:%S.%f"),
    "month first": DATES.strftime("%m/%d/%Y %I:%M:%S.%f %p"),
    "dots": [stamp.removesuffix(".000000") for stamp in DATES.strftime("%d.%m.%y %H:%M:%S.%f")],
    "month name": DATES.strftime("%d-%b-%Y %H:%M:%S.%f"),
    "whole seconds": DATES.strftime("%Y-%m-%d %H:%M:%S"),
    "epoch s": EPOCH_MS / 1000,
    "epoch ms": EPOCH_MS,
    "epoch ns": EPOCH_MS * 10**6,
    "spreadsheet days": EPOCH_MS / 86_400_000 + 25569,
}


@pytest.mark.parametrize("way", STAMPS)
def test_dates_spelled_any_way(opened, way):
    record = opened(table(STAMPS[way], "Timestamp"))
    assert (record.fs, record.start) == (20, START)
    np.testing.assert_array_equal(record.read(), VALUES)


def test_date_and_time_in_two_columns(opened):
    record = opened(table(DATES.strftime("%d.%m.%Y,%H:%M:%S.%f"), "Date,Time"))
    assert (record.fs, record.start, record.sample_count) == (20, START, COUNT)


def test_time_of_day_runs_through_midnight(opened):
    record = opened(table(DATES.strftime("%H:%M:%S.%f")))
    assert (record.fs, record.start, record.sample_count) == (20, 86390, COUNT)


def test_day_and_month_are_not_guessed(opened):
    with pytest.raises(InputError, match=r"record\.csv: .*day or the month first"):
        opened(table(DATES.strftime("01/02/2024 10:00:%S.%f")))


def test_headerless_columns_are_numbered(opened):
    rows = table().partition("\n")[2].replace(",12.5", "")
    record = opened(rows)
    assert (record.fs, [channel.name for channel in record.channels]) == (20, ["ch2", "ch3"])
    np.testing.assert_array_equal(record.read(), VALUES)


def test_numbered_header_is_not_a_sample(opened):
    np.testing.assert_array_equal(opened(pd.DataFrame(VALUES).to_csv(index=False), fs=20).read(), VALUES)


def test_one_column_with_decimal_commas(opened):
    small = (VALUES[:, :1] / 10).round(4)
    record = opened("".join(f"{value:.4f}\n" for value in small[:, 0]).replace(".", ","), fs=20)
    np.testing.assert_array_equal(record.read(), small)


@pytest.mark.parametrize("row", [0, 100])
@pytest.mark.parametrize("cell", ["", "NaN", "#DIV/0!", "-9999", "inf"])
def test_bad_cell_keeps_its_row(opened, row, cell):
    expected = VALUES.copy()
    expected[row, 0] = np.nan
    record = opened(table().replace(f"{SECONDS[row]},{VALUES[row, 0]},", f"{SECONDS[row]},{cell},"))
    np.testing.assert_array_equal(record.read(), expected)


def test_spreadsheet_error_in_the_first_column_is_no_comment(opened):
    record = opened("x,y\n0.1,0.2\n#REF!,0.4\n0.5,-0.6\n", fs=20)
    np.testing.assert_array_equal(record.read(), [[0.1, 0.2], [np.nan, 0.4], [0.5, -0.6]])


def test_number_cut_short_is_no_spike(opened):
    record = opened("x\n" + "".join(f"{value:e}\n" for value in 1e-6 * VALUES[:, 0]) + "1.5", fs=20)
    assert np.isnan(record.read()[-1, 0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("time,x\n", "no rows of numbers"),
        (table().replace(".", ","), "header has 4 names"),
        (table().replace("x,y", "x,x"), "2 columns are named 'x'"),
        (table().replace("x,y", "wind,pitch"), "looks like vibration"),
        ("\0\0\0".join(table()), "not text"),
    ],
    ids=range(6),
)
def test_refusals_name_the_cause(opened, text, cause):
    with pytest.raises(InputError, match=rf"record\.csv: .*{cause}"):
        opened(text)
