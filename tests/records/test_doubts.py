"""Files that invite a wrong reading give the right numbers, or a message that names the cause."""

import gzip
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from vivjax.errors import InputError
from vivjax.records import Channel, Site, limits, load_site, open_record, parse_times, read_frame, windows

COUNT = 1500
VALUES = np.random.default_rng(0).normal(size=(COUNT, 2)).round(3)
SECONDS = np.arange(COUNT) / 20
DATES = pd.date_range("2024-03-25 10:59:30", periods=COUNT, freq="50ms")


def rows(pattern="{t},{x},{y}", scale=1):
    return "".join(
        pattern.format(t=t, date=date, x=x, y=y, big_x=round(x * scale), big_y=round(y * scale)) + "\n"
        for t, date, (x, y) in zip(SECONDS, DATES, VALUES, strict=True)
    )


@pytest.fixture
def opened(tmp_path):
    def write_and_open(content, **options):
        (tmp_path / "record.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return open_record(tmp_path / "record.csv", **options)

    return write_and_open


LABVIEW = "Channels,2,,\nY_Unit_Label,mm/s^2,mm/s^2,\nX_Dimension,Time,Time,\nX0,0.0,0.0,\nX_Value,x,y,Comment\n"
GROUPED = "time_s\tx [mm/s2]\ty [mm/s2]\n" + rows("{t}\t{big_x:,}\t{big_y:,}", 1000)
RIGHT = {
    "settings above the header": "Sensitivity,100,101\ntime,x,y\n" + rows(),
    "settings below the header": "time,x,y\nSensitivity,100,101\ns,m/s2,m/s2\n" + rows(),
    "a title of numbers": "2024,3,25\ntime,x,y\n" + rows(),
    "a title with a date": "Exported,2024-03-26 08:00,\ntime,x,y\n" + rows("{date},{x},{y}"),
    "hundreds of titles": "".join(f"Key {number},{number}\n" for number in range(400)) + "time,x,y\n" + rows(),
    "LabVIEW": LABVIEW + rows("{t},{big_x},{big_y}", 1000),
    "tabs, with spaces in cells": "time\tunit\tx\ty\n" + rows("{date}\tWTG 12\t{x}\t{y}"),
    "spaces, also in the dates": "time x y\n" + rows("{date} {x} {y}"),
    "thousands": GROUPED,
    "units beside the numbers": "time,x,y\n" + rows("{t},{x} m/s2,{big_y} mm/s²", 1000),
    "a dash for a unit": "time,x [m/s2],y [mm/s2]\ns,-,-\n" + rows("{t},{x},{big_y}", 1000),
    "a unit in words": "time,x,y\ns,m/s2,millimetres per second squared\n" + rows("{t},{x},{big_y}", 1000),
    "Windows-1252": ("time,x [m/s²],y [µm/s²]\n" + rows("{t},{x},{big_y}", 10**6)).encode("cp1252"),
    "a column for each part of the date": "Year,Month,Day,Hour,Min,Sec,x,y\n"
    + rows("{date:%Y,%m,%d,%H,%M,%S.%f},{x},{y}"),
    "dates as one number": "time,x,y\n" + rows("{date:%Y%m%d%H%M%S.%f},{x},{y}"),
    "minutes and seconds": "time,x,y\n" + rows("{date:%M:%S.%f},{x},{y}"),
    "every row twice": "time,x,y\n" + rows("{t},{x},{y}\n{t},{x},{y}"),
    "every 50th row twice": "time,x,y\n"
    + "".join(row * (1 + (number % 50 == 7)) for number, row in enumerate(rows().splitlines(True))),
    "operating columns": "time,x,y,Tamb,P,GenTq,Ba_avg,Vhub\n" + rows("{t},{x},{y}" + ",{x}1" * 5),
}


@pytest.mark.parametrize("way", RIGHT)
def test_right_numbers(opened, way):
    record = opened(RIGHT[way])
    assert (record.fs, [channel.name for channel in record.channels]) == (20, ["x", "y"])
    assert record.start in (0, 3570, DATES[0].tz_localize("UTC"))
    np.testing.assert_allclose(record.read(), VALUES, rtol=1e-12)


@pytest.mark.parametrize("mark", ",.")
def test_thousands_among_whole_numbers_are_no_fractions(opened, mark):
    text = "x;y\n" + rows("{big_x:,};{big_y:,}", 1000).replace(",", mark)
    np.testing.assert_allclose(opened(text, fs=20).read(), 1000 * VALUES)


def test_decimal_commas_after_many_rows_of_zeros(opened):
    text = "x;y\n" + "0;0\n" * 400 + rows("{x:.3f};{y:.3f}").replace(".", ",")
    np.testing.assert_array_equal(opened(text, fs=20).read(400), VALUES)


MIXED = "time,x [m/s2],y [μm/s2]\n" + rows("{t},{x},{big_y}", 10**6)
REFUSED = {
    "a row for each sensor": ("time,sensor,value\n" + rows("{t},a,{x}\n{t},b,{y}"), r"row for each 'sensor' \(a, b\)"),
    "a row for each number": ("time,channel,value\n" + rows("{t},1,{x}\n{t},2,{y}"), "row for each 'channel'"),
    "an unknown unit": (MIXED.replace("μm/s2", "um/s2 pk"), "'um/s2 pk'.*not understood"),
    "two units": ("time,x [g],y [g]\ns,g,mg\n" + rows(), "'g or mg'"),
    "DOS": (MIXED.replace("μ", "µ").encode("cp850"), "garbled"),
    "Shift JIS": (MIXED.encode("shift_jis"), "garbled"),
    "GBK": (MIXED.encode("gbk"), "garbled"),
    "packed, and not named so": (gzip.compress(MIXED.encode()), "not text"),
}


@pytest.mark.parametrize("way", REFUSED)
def test_refused_with_the_cause(opened, way):
    content, cause = REFUSED[way]
    with pytest.raises(InputError, match=rf"record\.csv: .*{cause}"):
        opened(content)


def test_the_site_settles_a_unit_that_is_not_understood(opened):
    site = Site(channels=(Channel("x"), Channel("y [um/s2 pk]", unit="um/s2")))
    np.testing.assert_allclose(opened(REFUSED["an unknown unit"][0], site=site).read(), VALUES)


@pytest.mark.parametrize(
    ("header", "pattern", "note"),
    [
        ("time,x,y [g]", "{t},{x},{y}", "y is converted from g"),
        ("time,x [m/s2],y [mm]", "{t},{x},{y}", "mix acceleration and displacement"),
        ("time,x,y,z", "{t},{x},{y},{big_x}", "times any other channel"),
        ("Minuten,x,y", "{t},{x},{y}", "Minuten rises evenly"),
    ],
)
def test_assumptions_are_noted(opened, header, pattern, note):
    (window,) = windows(opened(f"{header}\n{rows(pattern, 1000)}"))
    assert note in window.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "T22 Süd — 45 °C", "ÄÖÜ a²µ°"])
def test_short_texts_keep_their_letters(tmp_path, encoding, name):
    (tmp_path / "site.toml").write_text(f'name = "{name}"\n', encoding)
    assert load_site(tmp_path / "site.toml").name == name


@pytest.mark.parametrize(
    ("arrays", "listed"),
    [
        ({"fs": 20, "sampling_rate": 10}, "20 Hz by fs, 10 Hz by sampling_rate"),
        ({"fs": 20, "dt": 0.1}, "20 Hz by fs, 10 Hz by dt"),
        ({"t": SECONDS, "time": 2 * SECONDS}, "20 Hz by t, 10 Hz by time"),
    ],
)
def test_rival_rates_are_listed_and_fs_chooses(tmp_path, arrays, listed):
    savemat(tmp_path / "a.mat", {"data": VALUES} | arrays)
    for fs in None, 30:
        with pytest.raises(InputError, match=f"{listed}.*--fs"):
            open_record(tmp_path / "a.mat", fs=fs)
    assert open_record(tmp_path / "a.mat", fs=10).fs == 10


def test_a_step_in_its_own_unit(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["dt"] = VALUES, 50
        file["dt"].attrs["units"] = "ms"
    assert open_record(tmp_path / "a.h5").fs == 20


def test_first_days_of_months_are_not_taken_for_days_of_january():
    with pytest.raises(InputError, match="day or the month first"):
        parse_times(pd.Series([f"01/{month:02}/2024 10:00" for month in range(1, 13)]))
    assert parse_times(pd.Series(["01/02/2024 23:50", "02/02/2024 00:00"]))[0].month == 2


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, values in sheets.items():
        sheet = book.create_sheet(name)
        for row in values.tolist():
            sheet.append(row)
    book.save(path)
    return book


def test_several_sheets_need_a_choice(tmp_path):
    workbook(tmp_path / "a.xlsx", Raw=VALUES[:99], Filtered=-VALUES[:99])
    with pytest.raises(InputError, match=r"--variable from: Raw \(99 x 2\), Filtered"):
        open_record(tmp_path / "a.xlsx", fs=20)
    np.testing.assert_array_equal(open_record(tmp_path / "a.xlsx", fs=20, variable="filtered").read(), -VALUES[:99])


def test_hdf5_reads_no_other_file(tmp_path):
    VALUES.tofile(tmp_path / "other.bin")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", VALUES.shape, float, external=str(tmp_path / "other.bin"))
    with pytest.raises(InputError, match="from other files"):
        open_record(tmp_path / "a.h5", fs=20)


@pytest.mark.parametrize("mode", ["r", "a"])
def test_hdf5_that_the_caller_has_open_is_read(tmp_path, mode):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = VALUES
    with h5py.File(tmp_path / "a.h5", mode) as file:
        np.testing.assert_array_equal(read_frame(tmp_path / "a.h5"), VALUES)
        np.testing.assert_array_equal(open_record(tmp_path / "a.h5", fs=20).read(), file["data"])


def stray_cell(path):
    book = workbook(path, Data=VALUES[:20])
    book["Data"]["XFD1048576"] = 1
    book.save(path)


def declared(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (10**12, 2), "f4", chunks=(1000, 2))


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "0,0\n" * 10**6)


TOO_LARGE = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(b"0,0\n" * 10**6)),
    "a.csv.zip": zipped,
    "a.npz": lambda path: np.savez_compressed(path, a=np.zeros(10**6)),
    "a.mat": lambda path: savemat(path, {"a": np.zeros(10**6)}, do_compression=True),
    "a.csv": lambda path: path.write_text("1.5," * 10**6),
    "a.h5": declared,
    "a.xlsx": stray_cell,
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_past_a_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "_HARMLESS_BYTES", 1 << 20)
    TOO_LARGE[name](tmp_path / name)
    with pytest.raises(InputError, match=rf"{name}: .*the limit (is|of)"):
        open_record(tmp_path / name, fs=20)


def with_channel(series):
    frame = pd.DataFrame({"x": VALUES[:, 0], "y": series})
    return next(windows(open_record(frame, fs=20)))


@pytest.mark.parametrize(
    ("series", "note"),
    [
        (np.where(np.arange(COUNT) % 31, VALUES[:, 1], -8888), "49 of 1500 samples are missing"),
        (VALUES[:, 1] + 200 * np.where(np.arange(COUNT) % 31, 0, VALUES[:, 0]), "far outside the others"),
        (np.repeat(VALUES[:75, 1], 20), "changes only every 20 samples"),
    ],
    ids=["marks", "spikes", "held"],
)
def test_a_channel_past_repair_is_dropped(series, note):
    window = with_channel(series)
    np.testing.assert_array_equal(window.samples, VALUES[:, :1])
    assert note in window.notes[0]


@pytest.mark.parametrize("between", ["blank", "held"])
def test_a_slower_channel_sets_the_rate(between):
    """Held values would mirror each mode about the slower rate."""
    motion = np.sin(2 * np.pi * 1.3 * SECONDS)
    slow = motion[np.arange(COUNT) // 2 * 2] if between == "held" else np.where(np.arange(COUNT) % 2, np.nan, motion)
    record = open_record(pd.DataFrame({"fast": 2 * motion, "slow": slow}), fs=20)
    assert record.fs == 10
    np.testing.assert_allclose(record.read(50, 700), np.outer(motion[100:1400:2], [2, 1]), atol=1e-3)


def test_a_table_of_modes_keeps_the_hour_that_autumn_repeats():
    from vivjax.jobs.track_time import seconds_of

    times = pd.date_range("2024-10-26 22:00Z", periods=30, freq="10min").repeat(3)
    local = pd.Series(times.tz_convert("Europe/Berlin").strftime("%Y-%m-%d %H:%M:%S"))
    _, seconds = seconds_of(local, Site(time_zone="Europe/Berlin"))
    assert list(seconds) == [time.timestamp() for time in times]
