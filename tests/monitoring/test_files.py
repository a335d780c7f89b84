import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.cli import main
from vivjax.jobs.tables import WINDOW_COLUMNS
from vivjax.records import Channel, Site

UNTIL = "2025-01-02 12:00"


@pytest.fixture(scope="module")
def case(turbine):
    modes, _, conditions = turbine(0, 330, drop=0.01, since=280)
    result = vivjax.track(modes, conditions=conditions, baseline_until=UNTIL)
    assert len(result.alarms) == 4
    return modes, conditions, result


def assert_same(result, expected):
    assert list(result.tracks.track.fillna("")) == list(expected.tracks.track.fillna(""))
    pd.testing.assert_frame_equal(result.alarms, expected.alarms, atol=1e-3)


def test_the_command_writes_its_tables_without_jax(case, tmp_path):
    modes, conditions, expected = case
    modes.assign(note="=1+1").to_csv(tmp_path / "found.csv", index=False)
    conditions.rename(columns={"temperature_c": r"<b>$\nonsense$"}).to_csv(tmp_path / "weather.csv", index=False)
    code = "import sys; from vivjax.cli import main; sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
    options = ["--conditions", "weather.csv", "--baseline-until", UNTIL, "--event", "2025-01-02T22:40", "--out", "out"]
    run = subprocess.run(
        [sys.executable, "-c", code, "track", "found.csv", *options], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0 and not run.stderr and b"ALARM at" in run.stdout
    tracks = pd.read_csv(tmp_path / "out/tracks.csv")
    assert list(tracks.columns) == [*modes.columns, "note", "track"] and (tracks.note == "'=1+1").all()
    np.testing.assert_allclose(tracks.frequency_hz, modes.frequency_hz, rtol=1e-13)
    assert list(tracks.track.fillna("")) == list(expected.tracks.track.fillna(""))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/alarms.csv"), expected.alarms, atol=1e-4)
    assert (pd.read_csv(tmp_path / "out/events.csv").verdict == "lower").all()
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<img") == 8 and "<b>" not in page


def test_tables_as_a_spreadsheet_saves_them_give_the_same(case, tmp_path):
    modes, conditions, expected = case
    for name, table in ("modes", modes), ("weather", conditions):
        table = table.rename(columns=lambda label: label if "shape" in label else label.upper())
        text = table.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
        (tmp_path / f"{name}.csv").write_text(f"Turbine 7\n\n{text};;;\n", encoding="utf-16")
    assert_same(
        vivjax.track(tmp_path, conditions=tmp_path / "weather.csv", baseline_until="02.01.2025 12:00"), expected
    )


def test_conditions_at_another_rate_in_another_zone_or_in_the_modes_give_the_same(case):
    modes, conditions, expected = case
    fine = conditions.set_index("time").resample("2min").ffill()
    fine = fine.reindex(pd.date_range(fine.index[0], periods=5 * len(conditions), freq="2min")).ffill()
    late = conditions.assign(time=conditions.time.dt.tz_localize(None) + pd.Timedelta(minutes=70))
    fleet = pd.concat([conditions.assign(turbine="T1"), conditions.assign(turbine="T2", rpm=5.0)])
    for options in (
        {"conditions": fine.iloc[::-1]},
        {"conditions": late, "site": Site(scada_stamp="end", scada_time_zone="Europe/Berlin")},
        {"conditions": fleet, "site": Site(name="T1")},
        {"conditions": conditions.drop(columns="time").assign(energy=np.arange(len(conditions)) ** 1.1)},
    ):
        assert_same(vivjax.track(modes, baseline_until=UNTIL, **options), expected)
    inline = modes.merge(conditions.rename(columns={"time": "window_start"}))
    assert_same(vivjax.track(inline, baseline_until=UNTIL, site=Site(yaw_column="NacPos")), expected)


def test_text_states_explain_frequencies_and_a_new_one_is_not_judged():
    state = np.array(["Idle", "run ", "RUN"])[np.arange(400) // 5 % 3].astype(object)
    state[300:350], state[350:] = "idle", "repair"
    hz = np.exp(np.random.default_rng(0).normal(0, 0.001, 400) + 0.02 * (state == "repair"))
    hz *= 1 + 0.02 * np.isin(state, ["Idle", "idle"])
    result = vivjax.track(pd.DataFrame({"f1": hz, "state": state}), baseline_until=300)
    assert result.alarms.empty and result.overview["unexplained (%)"][0] < 0.12
    assert list(result.residuals.status[300:]) == ["watched"] * 50 + ["outside the baseline's conditions"] * 50


@pytest.mark.parametrize("dated", [True, False])
def test_a_folder_of_release_0_1_is_read_with_its_rotor_speeds(turbine, at, tmp_path, dated):
    """It has no manifest and no yaw. Records without a clock all start at 0, and their order is that of the rows."""
    rpm = np.where(np.arange(330) % 40 < 20, 8.0, 14.0)
    rpm[200:] = 14
    modes, _, conditions = turbine(1, 330, drop=0.01, since=280, rpm=rpm, celsius=np.zeros(330))
    windows = conditions.rename(columns={"time": "window_start"})[["window_start", "rpm"]]
    windows = windows.assign(status="ok", rpm_from="log", modes=4, dispersion=1.0, notes="")
    for name, table in ("modes", modes), ("windows", windows):
        stamps = table.window_start.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
        table = table.assign(source=stamps.str.replace(":", "") + ".csv", window_start=stamps if dated else 0)
        table.set_index(["source", "window_start"]).to_csv(tmp_path / f"{name}.csv", float_format="%.7g")
    row = [int((modes.window_start < at(window)).sum()) for window in (200, 280, 300)]
    result = vivjax.track(tmp_path / "modes.csv", baseline_until=row[0])
    assert "Conditions: rpm." in result.facts and "Baseline: 200 windows" in result.summary()
    raised = pd.to_datetime(result.alarms.raised_at) if dated else result.alarms.raised_at
    assert len(raised) == 4 and raised.between(*((at(280), at(300)) if dated else row[1:])).all()


def test_the_headings_that_identify_noted_are_used(case, tmp_path):
    modes, conditions, expected = case
    names = {"x_mid": "a", "y_mid": "b", "x_top": "c", "y_top": "d"}
    renamed = modes.rename(columns=lambda label: label[:9] + names.get(label[9:], label[9:]))
    renamed.to_csv(tmp_path / "modes.csv", index=False)
    channels = [asdict(Channel(new, 40 if "mid" in old else 80, old[0])) for old, new in names.items()]
    manifest = {"format_version": 1, "commands": {"identify": {"files": ["modes.csv"], "channels": channels}}}
    (tmp_path / "vivjax.json").write_text(json.dumps(manifest))
    assert_same(vivjax.track(tmp_path, conditions=conditions, baseline_until=UNTIL), expected)


def test_a_wide_table_keeps_its_labels_and_counts_rows_from_one(tmp_path):
    rng = np.random.default_rng(0)
    celsius = 10 * np.sin(np.arange(300) / 7)
    hz = [2, 5] * np.exp(-0.002 * celsius[:, None] + rng.normal(0, 0.001, (300, 2)))
    hz[250:, 0] *= 0.99
    hz[10, 1] = np.nan
    table = pd.DataFrame({"Mode 1 (Hz)": hz[:, 0], "Mode 2 (Hz)": hz[:, 1], "T": celsius})
    table.assign(**{"damping 1 [%]": 1.5, "damping 2 [%]": 2.5}).to_csv(tmp_path / "wide.csv", index=False)
    result = vivjax.track(tmp_path / "wide.csv", tmp_path / "out", baseline_until="row 200")
    (alarm,) = result.alarms.itertuples()
    assert alarm.track == "Mode 1 (Hz)" and alarm.began_at == 251 and "Conditions: T." in result.facts
    np.testing.assert_allclose(result.tracks.frequency_hz, hz.ravel())
    assert list(result.tracks.row[result.tracks.track.isna()]) == [11]
    np.testing.assert_allclose(result.damping.damping_ratio, [0.015, 0.015, 0.025, 0.025])


def test_a_wide_table_in_order_of_frequency_is_tracked_afresh(turbine):
    modes, label, _ = turbine(2, 300)
    modes = modes[label != "FA1"]
    wide = modes.assign(rank=modes.groupby("window_start").cumcount()).pivot(index="window_start", columns="rank")
    tracks = vivjax.track(wide.frequency_hz.add_prefix("f")).tracks.dropna(subset="frequency_hz")
    counts = pd.crosstab(label[modes.index].to_numpy(), tracks.track.to_numpy()).drop("stray")
    assert counts.shape == (3, 3) and counts.max(axis=1).sum() > 0.98 * label.isin(counts.index).sum()


@pytest.mark.parametrize("name", ["Axial (Hz)", "SS deck Hz", "West deck (Hz)", "freq_flexion"])
def test_a_mode_is_not_taken_for_damping_by_letters_in_its_name(name):
    hz = [2, 5] * np.exp(np.random.default_rng(0).normal(0, 0.001, (50, 2)))
    table = pd.DataFrame(hz, columns=[name, "f2"]).assign(xi1=0.01, Zeta_2=0.02, f1_sd=0.002, f2std=0.005)
    result = vivjax.track(table)
    assert list(result.overview.track) == [name, "f2"] and "Conditions: none" in result.summary()
    np.testing.assert_allclose(result.damping.damping_ratio, [0.01, 0.02])


def test_dates_in_parts_and_labels_do_not_hide_a_change(case):
    modes, conditions, expected = case
    late = conditions.index >= 280
    more = conditions.assign(Day=conditions.time.dt.day, damaged=1 * late, Remarks=np.where(late, "quake", "none"))
    result = vivjax.track(modes, conditions=more, baseline_until=UNTIL)
    assert_same(result, expected)
    assert "label the windows: Day, damaged, Remarks." in result.summary()
    assert "Conditions: Remarks." in vivjax.track(modes, conditions=more, use=["remarks"]).facts


@pytest.mark.parametrize(("name", "step"), [("time", "10min"), ("time", "30min"), ("time", "h"), ("Date", "D")])
@pytest.mark.parametrize("epoch", [25569, 719529], ids=["spreadsheet", "MATLAB"])
def test_day_numbers_are_dates(name, step, epoch):
    dates = pd.date_range("2025-03-01", periods=40, freq=step)
    days = np.round(epoch + (dates - pd.Timestamp(0)) / pd.Timedelta(days=1), 6)
    result = vivjax.track(pd.DataFrame({name: days, "f1": np.random.default_rng(0).normal(2, 0.002, 40)}))
    assert list(result.residuals.window) == list(dates.strftime("%Y-%m-%dT%H:%M:%SZ"))


def test_tables_with_a_column_for_each_part_of_the_date_are_matched_by_time():
    dates = pd.date_range("2025-03-25", periods=400, freq="h")
    parts = pd.DataFrame({part: getattr(dates, part.lower()) for part in ("Year", "Month", "Day", "Hour")})
    celsius, noise = 10 * np.sin(np.arange(400) / 7), np.random.default_rng(0).normal(0, 0.001, 400)
    modes = parts.assign(f1=2 * np.exp(noise - 0.002 * celsius - 0.01 * (parts.index >= 340)))[10:]
    result = vivjax.track(modes, conditions=parts.assign(celsius=celsius)[:-10], baseline_until="2025-04-05")
    assert list(result.alarms.began_at) == ["2025-04-08T04:00:00Z"] and result.overview["unexplained (%)"][0] < 0.12


def test_exports_that_overlap_make_no_second_track(case):
    modes, conditions, expected = case
    result = vivjax.track(pd.concat([modes, modes[100:]]), conditions=conditions, baseline_until=UNTIL)
    pd.testing.assert_frame_equal(result.alarms, expected.alarms)
    pd.testing.assert_frame_equal(result.residuals, expected.residuals)
    assert f"repeat another have no track: {len(modes) - 100}." in result.summary()


def test_unreadable_rows_stay_in_place_with_no_track(case):
    modes = case[0].astype({"window_start": str})
    modes.loc[5, "frequency_hz"], modes.loc[9, "window_start"] = -1, "error"
    result = vivjax.track(modes)
    assert len(result.tracks) == len(modes) and result.tracks.track[[5, 9]].isna().all()
    assert "no readable time or frequency have no track: 2." in result.summary()


@pytest.mark.parametrize("windows", [1, 7])
def test_a_few_windows_give_a_report(turbine, tmp_path, windows):
    modes, _, conditions = turbine(0, windows)
    result = vivjax.track(modes, tmp_path, conditions=conditions, baseline_until="2026-01-01")
    assert "NOTHING WAS WATCHED" in result.summary() and (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, c: {"baseline_until": "soon"}, "--baseline-until is 'soon'"),
        (lambda m, c: {"baseline_until": "01/02/2025"}, "day or the month first"),
        (lambda m, c: {"baseline_until": "2025-01-01 01:00"}, "has 6 windows"),
        (lambda m, c: {"event": "2024-01-01"}, "needs windows before and after"),
        (lambda m, c: {"event": "2025-01-02", "baseline_until": UNTIL}, "within the baseline"),
        (lambda m, c: {"false_alarms_per_year": 0}, "--false-alarms"),
        (lambda m, c: {"conditions": c.assign(time=c.time + pd.Timedelta(days=99))}, "no value for any window"),
        (lambda m, c: {"conditions": c.drop(columns="time")[:99]}, "99 rows for 330 windows"),
        (lambda m, c: {"conditions": c.assign(time=600.0 * c.index)}, "only seconds"),
        (lambda m, c: {"conditions": pd.concat([c, c.assign(rpm=1.0)])}, "time stamps repeat"),
        (lambda m, c: {"conditions": c, "use": ["wind"]}, "There are: rpm, temperature_c, yaw_deg"),
        (lambda m, c: {"conditions": c.assign(**{f"p{k}": c.rpm for k in range(20)})}, "limit is 16"),
        (lambda m, c: {"modes": m.assign(frequency_hz="1.2 Hz")}, "frequency_hz begins with '1.2 Hz'"),
        (lambda m, c: {"modes": pd.DataFrame(1.0, range(9), WINDOW_COLUMNS)}, "lists windows, not modes"),
        (lambda m, c: {"modes": Path(__file__).parent}, "holds no modes.csv"),
        (lambda m, c: {"modes": m[:0]}, "no rows"),
        (lambda m, c: {"modes": m.rename(columns={"frequency_hz": "pole"})}, "Name that one frequency_hz"),
        (lambda m, c: {"modes": m.drop(columns=["source", "window_start"])}, "belong to one window"),
        (lambda m, c: {"modes": pd.concat([m, m.assign(source="b.csv")])}, "structures are mixed"),
        (lambda m, c: {"modes": np.random.default_rng(0).normal(size=(99, 3))}, "do not look like"),
    ],
)
def test_bad_input_gets_its_cause_and_leaves_nothing(case, tmp_path, change, message):
    with pytest.raises(vivjax.InputError, match=message):
        vivjax.track(**{"modes": case[0], "out": tmp_path / "out"} | change(*case[:2]))
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_overwritten(case, tmp_path, capsys):
    case[0].to_csv(path := tmp_path / "tracks.csv", index=False)
    before = path.read_bytes()
    assert main(["track", str(path), "--out", str(tmp_path)]) == 2
    assert "is an input" in capsys.readouterr().err and path.read_bytes() == before
