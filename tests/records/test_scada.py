"""Rotor speed from SCADA files."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from vivjax.errors import InputError
from vivjax.records import Site, Window, load_scada, load_site, open_record, windows, with_scada

TIMES = pd.date_range("2024-07-20 10:00", periods=4, freq="10min")
RPM, STD = np.array([10.5, 11.5, 12.5, 13.5]), np.array([0.1, 0.3, 0.4, 0.2])
TABLE = pd.DataFrame({"time": TIMES, "rpm_mean": RPM, "rpm_std": STD})
BERLIN = TIMES.tz_localize("UTC").tz_convert("Europe/Berlin")
LOCAL = TABLE.assign(time=BERLIN.tz_localize(None))


def look_up(source, start="2024-07-20T10:15:00Z", **keys):
    return with_scada(Window("record", start, 2.0, np.zeros((1200, 1))), load_scada(source, Site(**keys)))


def assert_straddles(window, doubt=0.125**0.5):
    np.testing.assert_allclose(window.rpm, np.repeat([11.5, 12.5], 600))
    assert (window.rpm_doubt, window.notes) == (pytest.approx(doubt), ())


def saved(tmp_path, table, above="", **options):
    (tmp_path / "scada.csv").write_text(above + table.to_csv(index=False, **options))
    return tmp_path / "scada.csv"


def test_export_with_its_header_in_a_comment(tmp_path):
    names = ["Date and time", "Rotor speed (RPM)", "Rotor speed, Standard deviation (RPM)"]
    others = {"Generator RPM (RPM)": 1500.0, "Rotor speed, Max (RPM)": 15.0, "Wind speed (m/s)": np.nan}
    table = LOCAL.set_axis(names, axis=1).assign(**others)
    above = "# Turbine: T1\n# Time zone: Europe/Berlin\n#\n# Data that is missing is NaN\n# "
    assert_straddles(look_up(saved(tmp_path, table, above, na_rep="NaN")))


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (TABLE.iloc[[2, 0, 1, 1, 3]], {}),
        (TABLE.assign(time=BERLIN), {"scada_time_zone": "Asia/Tokyo"}),
        (TABLE.assign(time=BERLIN.strftime("%d/%m/%Y %H:%M %z")), {"scada_time_zone": "Asia/Tokyo"}),
        (TABLE.assign(time=[time.timestamp() for time in TIMES]), {"scada_time_zone": "Asia/Tokyo"}),
        (TABLE.assign(time=(TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)), {}),
        (TABLE.assign(date=TIMES.strftime("%d.%m.%Y"), time=TIMES.strftime("%H:%M")), {}),
        (LOCAL, {"scada_time_zone": "europe/berlin"}),
        (LOCAL, {"scada_time_zone": "UTC+2"}),
        (LOCAL.rename(columns={"time": "Time (UTC+02:00)"}), {}),
        (LOCAL, {"scada_offset_s": -7200}),
        (TABLE.assign(time=TIMES + pd.Timedelta("10min")), {"scada_stamp": "end"}),
        (TABLE.assign(time=TIMES + pd.Timedelta("5min")), {"scada_stamp": "middle"}),
        (pd.DataFrame({"time": TIMES, "RotSpeed [rad/s]": RPM * np.pi / 30, "RotSpeed_sd": STD * np.pi / 30}), {}),
        (pd.DataFrame({"time": TIMES, "rotor_speed_hz": RPM / 60, "rotor_speed_hz_std": STD / 60}), {}),
        (pd.DataFrame({"time": TIMES, "rpm": RPM, "rpm_min": RPM - STD, "rpm_max": RPM + 3 * STD}), {}),
        (
            pd.DataFrame({"time": TIMES, "gen": 90 * RPM, "spread": 90 * STD}),
            {"rotor_column": "Gen", "gear_ratio": 90, "std_column": "spread"},
        ),
        (pd.concat([TABLE.assign(Turbine="T1", rpm_mean=5.0), TABLE.assign(Turbine="T2")]), {"name": "t2"}),
    ],
    ids=range(17),
)
def test_every_form_gives_the_same_speed(tmp_path, table, keys):
    table.to_parquet(tmp_path / "scada.parquet", index=False)
    for source in (table, saved(tmp_path, table), tmp_path / "scada.parquet"):
        assert_straddles(look_up(source, **keys))


def test_seconds_and_a_single_row(tmp_path):
    assert_straddles(look_up(saved(tmp_path, TABLE.assign(time=600 * np.arange(4))), "900"))
    window = look_up(saved(tmp_path, TABLE[:1].assign(time=0)), "0")
    assert (set(window.rpm), window.rpm_doubt) == ({10.5}, pytest.approx(0.1))


def test_mean_alone_has_the_default_doubt():
    assert_straddles(look_up(TABLE.drop(columns="rpm_std")), doubt=0.1 * np.hypot(11.5, 12.5) / 2**0.5)


@pytest.mark.parametrize("step", [1, 2, 20, 120])
def test_doubt_of_a_log_is_its_real_error(step):
    rpm = 12 + np.cumsum(np.random.default_rng(0).normal(0, 0.05, 2401))
    window = look_up(pd.DataFrame({"time_s": np.arange(2401) / 2, "rpm": rpm})[::step], "300")
    error = window.rpm - rpm[600:1800]
    assert not error[::step].any() and window.notes == ()
    # A dozen rows at the slowest rate fix a standard deviation only roughly.
    assert window.rpm_doubt == pytest.approx(error.std(), rel=0.4)


@pytest.mark.parametrize("order", [1, -1])
def test_the_hour_that_autumn_repeats(order):
    times = pd.date_range("2024-10-26 23:00", periods=24, freq="10min", tz="UTC").tz_convert("Europe/Berlin")
    table = pd.DataFrame({"time": times.tz_localize(None), "rpm": np.arange(24.0)})[::order]
    for start, row in (("00:20", 8), ("01:20", 14), ("02:20", 20)):
        assert set(look_up(table, f"2024-10-27T{start}:00Z", scada_time_zone="Europe/Berlin").rpm) == {row}
    shuffled = table.sample(frac=1, random_state=0)
    assert look_up(shuffled, "2024-10-27T00:20:00Z", scada_time_zone="Europe/Berlin").rpm is None


@pytest.mark.parametrize(
    "table",
    [
        TABLE.drop(2),
        TABLE.replace(12.5, np.nan),
        TABLE.replace(12.5, -9999),
        pd.concat([TABLE, TABLE[2:3].assign(rpm_mean=3)]),
    ],
    ids=range(4),
)
def test_gap_leaves_no_speed(table):
    window = look_up(table)
    assert window.rpm is None and window.notes[0].endswith("a gap of 299 s here")


def test_window_outside_the_file_names_both_spans():
    window = look_up(LOCAL)
    assert window.rpm is None
    assert "(2024-07-20T10:15:00Z to 2024-07-20T10:25:00Z)" in window.notes[0]
    assert "spans 2024-07-20T12:00:00Z to 2024-07-20T12:40:00Z" in window.notes[0]


def test_short_hole_in_a_log_is_bridged():
    time_s = np.r_[:200, 230:601]
    window = look_up(pd.DataFrame({"time_s": time_s, "rpm": 10 + time_s / 600}), "0")
    np.testing.assert_allclose(window.rpm, 10 + np.arange(1200) / 1200)
    assert "filled in" in window.notes[0]


@pytest.mark.parametrize(
    ("table", "above", "cause"),
    [
        (TABLE.assign(time=600 * np.arange(4)), "", "record has dates and .* only seconds"),
        (TABLE.assign(time=600_000 * np.arange(4)), "", "no stated unit"),
        (TABLE.drop(columns="time"), "", "no time column"),
        (TABLE.assign(RotSpeed=RPM), "", r"several columns .*\(rpm_mean, RotSpeed\)"),
        (TABLE.set_axis(["time", "generator_rpm", "power"], axis=1), "", "generator_rpm as .*gear_ratio"),
        (TABLE.rename(columns={"rpm_mean": "Rotor speed (%)"}), "", "is in %"),
        (pd.concat([TABLE.assign(wtg=1), TABLE.assign(wtg=2)]), "", r"several turbines \(1, 2\).*name"),
        (pd.concat([TABLE, TABLE.assign(rpm_mean=3.0)]), "", "several speeds"),
        (TABLE.assign(rpm_mean=np.nan), "", "holds no values"),
        (TABLE, "# Time zone: CET\n", "'CET'.*scada_time_zone"),
        (TABLE.rename(columns={"time": "local_time"}), "", "no stated zone"),
    ],
    ids=range(11),
)
def test_doubtful_file_is_refused(tmp_path, table, above, cause):
    with pytest.raises(InputError, match=rf"scada\.csv: .*{cause}"):
        look_up(saved(tmp_path, table, above))


def test_the_records_own_speed_comes_first():
    frame = pd.DataFrame({"time": pd.date_range(TIMES[0], periods=100, freq="1s"), "a": np.sin(np.arange(100))})
    site = Site(rotor_column="gen", gear_ratio=100)
    scada = load_scada(TABLE.assign(gen=700.0), site)
    for own, rpm in (({}, 7), ({"gen": 900.0}, 9), ({"rpm": 8.0}, 8), ({"gen": np.nan}, 7)):
        (window,) = windows(open_record(frame.assign(**own), site=site, require_rotor=False))
        np.testing.assert_allclose(with_scada(window, scada).rpm, rpm)


def test_site_column_of_the_records_does_not_bar_a_plain_file():
    window = look_up(TABLE, rotor_column="gen", gear_ratio=100)
    assert window.notes == ("rotor speed from 'rpm_mean', as <DataFrame> has no 'gen'",)
    assert_straddles(replace(window, notes=()))


def test_site_keys(tmp_path):
    keys = {"gear_ratio": 97.5, "std_column": "s", "scada_stamp": "end", "scada_time_zone": "UTC", "scada_offset_s": -4}
    path = tmp_path / "site.toml"
    path.write_text("[rotor]\ncolumn = 'g'\n" + "".join(f"{key} = {value!r}\n" for key, value in keys.items()))
    assert load_site(path) == Site(rotor_column="g", **keys)
    for line, cause in (("gear_ratio = 97", "no column"), ("scada_time_zone = 'Mars'", "unknown")):
        path.write_text(f"[rotor]\n{line}")
        with pytest.raises(InputError, match=cause):
            load_site(path)
