import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import vivjax
from vivjax.monitoring import alarms


def drifting(seed, count, memory=50):
    """Three modes whose unexplained drift is as large as their noise."""
    rng, keep = np.random.default_rng(seed), np.exp(-1 / memory)
    drift = lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=(count, 3)), axis=0)
    return pd.DataFrame([1, 3, 7] * np.exp(0.002 * (drift + rng.normal(size=(count, 3)))), columns=["f1", "f2", "f3"])


@pytest.mark.parametrize(("only", "drop"), [(None, 0.003), ("SS1", 0.005), ("FA2", -0.01), (None, 0.08)])
def test_a_change_is_found_sized_and_placed(turbine, at, only, drop):
    modes, label, conditions = turbine(1, drop=drop, only=only)
    result = vivjax.track(modes, conditions=conditions, baseline_until=at(500))
    moved = result.tracks.track.groupby(label).agg(lambda names: names.mode().iloc[:1].sum()).drop("stray")
    assert sorted(result.alarms.track) == sorted(moved[[only]] if only else moved)
    assert pd.to_datetime(result.alarms.raised_at).between(at(700), at(750)).all()
    assert pd.to_datetime(result.alarms.began_at).between(at(692), at(712)).all()
    assert (np.abs(result.alarms.change_pct - 100 * np.expm1(-drop)) < 3.5 * result.alarms.change_std_pct).all()
    assert (result.alarms.change_std_pct < 0.1).all()


@pytest.mark.parametrize("with_conditions", [True, False])
def test_an_alarm_uses_no_later_data_and_needs_its_last_window(turbine, at, with_conditions):
    modes, _, conditions = turbine(2, drop=0.008, only="SS2")

    def until(last):
        known = conditions[conditions.time <= last] if with_conditions else None
        return vivjax.track(modes[modes.window_start <= last], conditions=known, baseline_until=at(500))

    whole = until(at(900))
    raised = pd.Timestamp(whole.alarms.raised_at[0])
    then, before = until(raised), until(raised - pd.Timedelta(minutes=10))
    pd.testing.assert_frame_equal(then.alarms, whole.alarms[: len(then.alarms)])
    pd.testing.assert_frame_equal(then.tracks, whole.tracks[: len(then.tracks)])
    assert len(then.alarms) and before.alarms.empty and "PENDING" in before.summary()


def test_frost_is_learnt_and_harder_frost_is_not_judged(turbine, at):
    step = np.arange(900)
    celsius = np.where(step < 700, 3 + 8 * np.sin(step / 23), -15.0)
    modes, _, conditions = turbine(3, celsius=celsius)
    result = vivjax.track(modes, conditions=conditions, baseline_until=at(500))
    # A straight line would leave 0.3%; the noise is 0.2%.
    assert result.overview["unexplained (%)"].between(0.18, 0.225).all()
    cold = pd.to_datetime(result.residuals.window) >= at(700)
    assert (result.residuals.status[cold] == "outside the baseline's conditions").all()
    assert result.alarms.empty and "outside the baseline's conditions (temperature_c)" in result.summary()


@pytest.mark.parametrize("later_rpm", [14.0, 11.0, 0.0], ids=["seen", "in a gap", "beyond"])
def test_a_new_rotor_speed_regime_raises_nothing(turbine, at, later_rpm):
    step = np.arange(900)
    rpm = np.where(step < 500, np.where(step % 60 < 12, 14.0, 8.0), later_rpm)
    modes, _, conditions = turbine(4, rpm=rpm)
    result = vivjax.track(modes, conditions=conditions, baseline_until=at(500))
    assert result.alarms.empty
    assert ("NOTHING WAS WATCHED" in result.summary()) == (later_rpm != 14)


def test_a_dead_thermometer_and_a_lost_mode_are_told(turbine, at):
    modes, label, conditions = turbine(5)
    conditions.loc[800:, "temperature_c"] = -9999
    modes = modes[(label != "SS2") | (modes.window_start < at(700))]
    summary = vivjax.track(modes, conditions=conditions, baseline_until=at(500)).summary()
    assert "100 windows, conditions missing (temperature_c)" in summary and "ABSENT: side-side 2.1" in summary


def test_false_alarms_keep_to_their_rate_under_serial_correlation():
    """8 years of hourly windows at 1 a year. A Poisson count of mean 8 passes 15 once in 120 times."""
    runs = [
        vivjax.track(drifting(seed, 3000 + 8766), baseline_until=3000, false_alarms_per_year=1) for seed in range(8)
    ]
    assert sum(run.alarms.raised_at.nunique() for run in runs) <= 15


def test_a_drift_that_modes_share_does_not_hide_the_change_of_one():
    rng = np.random.default_rng(0)
    hz = [1, 3, 7] * np.exp(0.02 * np.sin(np.arange(1500) / 40)[:, None] + rng.normal(0, 0.001, (1500, 3)))
    hz[1200:, 1] *= 0.995
    (alarm,) = vivjax.track(hz, baseline_until=1000).alarms.itertuples()
    assert alarm.track == "ch2" and 1200 < alarm.raised_at < 1220 and alarm.change_pct == pytest.approx(-0.5, abs=0.15)


@pytest.mark.parametrize("track", [0, 1])
def test_of_two_modes_in_step_the_one_that_fell_is_named(track):
    rng = np.random.default_rng(0)
    hz = [1, 3] * np.exp(0.02 * np.sin(np.arange(1500) / 40)[:, None] + rng.normal(0, 0.001, (1500, 2)))
    hz[1200:, track] *= 0.99
    (alarm,) = vivjax.track(hz, baseline_until=1000).alarms.itertuples()
    assert alarm.track == f"ch{track + 1}" and alarm.change_pct == pytest.approx(-1, abs=0.2)


def test_coarsely_rounded_frequencies_and_a_row_number_raise_nothing():
    hz = (np.exp(np.random.default_rng(0).normal(0, 0.002, (3000, 2))) * [1, 2]).round(2)
    result = vivjax.track(np.c_[np.arange(1, 3001), hz], baseline_until=1000)
    assert result.alarms.empty and list(result.overview.track) == ["ch2", "ch3"]


def test_scores_are_those_of_generalised_least_squares():
    rng = np.random.default_rng(0)
    root, mean = rng.normal(size=(3, 3)), rng.normal(size=3)
    score, std = alarms.scores(mean[None], (root @ root.T)[None])
    for index, pattern in enumerate([*np.eye(3), np.ones(3)]):
        white, target = np.linalg.solve(root, pattern), np.linalg.solve(root, mean)
        assert score[0, index] * std[0, index] == pytest.approx(np.linalg.lstsq(white[:, None], target)[0][0])
        assert std[0, index] == pytest.approx(1 / np.linalg.norm(white))


def test_an_event_is_sized_at_matched_conditions(turbine, at):
    step = np.arange(900)
    celsius = np.where(step < 700, 3 + 8 * np.sin(step / 23), -3.0)  # Frost lifts all by 0.7% just then.
    modes, label, conditions = turbine(6, drop=0.004, only="SS1", celsius=celsius)
    result = vivjax.track(modes, conditions=conditions, event=at(700))
    events, moved = result.events.set_index("track").drop("all tracks"), result.tracks.track[label == "SS1"].mode()[0]
    assert events.verdict[moved] == "lower" and result.alarms.empty
    assert (np.abs(events.change_pct + 0.4 * (events.index == moved)) < events.smallest_pct).all()
    assert events.smallest_pct.between(0.07, 0.2).all()  # Noise alone gives 0.08; a short baseline adds to it.


def test_an_event_followed_by_unknown_conditions_gets_no_verdict(turbine, at):
    step = np.arange(400)
    modes, _, conditions = turbine(7, 400, celsius=np.where(step < 350, 3 + 8 * np.sin(step / 11), 30.0))
    events = vivjax.track(modes, conditions=conditions, event=at(350)).events
    assert len(events) == 5 and (events.verdict == "too few windows").all() and events.change_pct.isna().all()


def test_event_intervals_hold_under_serial_correlation():
    result = vivjax.track(drifting(0, 24_000), baseline_until=6000, event=list(range(6200, 23_800, 200)))
    events = result.events[result.events.track != "all tracks"]
    assert 0.9 < (events.verdict == "no change seen").mean() < 0.99  # 264 tests at 95%.
