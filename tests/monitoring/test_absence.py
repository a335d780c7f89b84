"""A mode that vanishes, or leaps out of reach, gets a row in alarms.csv. A failure of the measuring does not."""

import numpy as np
import pandas as pd
import pytest

import vivjax


@pytest.mark.parametrize(("only", "factor"), [("SS2", None), ("FA1", 0.6), ("FA2", 1.6), (None, 0.6)])
def test_a_mode_that_vanishes_or_leaps_raises_one_alarm(turbine, at, only, factor):
    modes, label, conditions = turbine(1, drop=-np.log(factor or 1), only=only)
    modes = modes[bool(factor) | (label != only) | (modes.window_start < at(700))]
    result = vivjax.track(modes, conditions=conditions, baseline_until=at(500))
    early = result.tracks.track[(modes.window_start < at(500)).to_numpy()]
    names = early.groupby(label[modes.index].to_numpy()[early.index]).agg(lambda each: each.mode().iloc[:1].sum())
    assert sorted(result.alarms.track) == sorted(names[[only]] if only else names.drop("stray"))
    assert (result.alarms.kind == "lost").all() and result.alarms.change_pct.isna().all()
    assert pd.to_datetime(result.alarms.raised_at).between(at(748), at(800)).all()
    assert pd.to_datetime(result.alarms.began_at).between(at(696), at(712)).all()
    assert "is lost" in result.summary() and "No alarm" not in result.summary()


def test_a_loss_uses_no_later_data_and_can_happen_again(tmp_path):
    hz = [1, 3] * np.exp(np.random.default_rng(0).normal(0, 0.001, (900, 2)))
    hz[400:550, 1] = hz[700:, 1] = np.nan
    vivjax.track(hz, tmp_path, baseline_until=300)
    alarms = pd.read_csv(tmp_path / "alarms.csv")
    assert alarms[["raised_at", "began_at", "track"]].values.tolist() == [[448, 401, "ch2"], [748, 701, "ch2"]]
    assert [len(vivjax.track(hz[:rows], baseline_until=300).alarms) for rows in (447, 448)] == [0, 1]


@pytest.mark.parametrize("fault", ["no rows", "empty rows", "only strays", "dead sensors"])
def test_an_outage_raises_nothing(turbine, at, fault):
    modes, label, conditions = turbine(2)
    out = modes.window_start.between(at(550), at(850))
    if fault == "empty rows":
        modes.loc[out, "frequency_hz"] = np.nan
    elif fault == "dead sensors":
        modes.loc[out, modes.columns.str.endswith("_mid")] = np.nan
    gone = {"no rows": out, "only strays": label != "stray", "dead sensors": label.isin(["FA2", "SS2"])}
    modes = modes[~(out & gone.get(fault, False))]
    assert vivjax.track(modes, conditions=conditions, baseline_until=at(500)).alarms.empty


def test_a_dead_sensor_that_barely_sees_the_mode_does_not_hide_its_loss(turbine, at):
    modes, label, conditions = turbine(2)
    modes["shape_re_base"] = np.where(modes.window_start < at(600), 0.05, np.nan)
    modes = modes[(label != "SS2") | (modes.window_start < at(700))]
    assert list(vivjax.track(modes, conditions=conditions, baseline_until=at(500)).alarms.kind) == ["lost"]


@pytest.mark.parametrize("parked_before", [True, False])
def test_a_mode_that_only_the_turning_rotor_excites_is_not_lost_when_it_stops(turbine, at, parked_before):
    step = np.arange(900)
    rpm = np.where((step >= 600) | (parked_before & (step % 60 < 6)), 0, 11 + 3 * np.sin(step / 17))
    modes, label, conditions = turbine(3, rpm=rpm)
    modes = modes[(label != "SS2") | modes.window_start.isin(conditions.time[rpm > 0])]
    result = vivjax.track(modes, conditions=conditions, baseline_until=at(500))
    assert result.alarms.empty and "ABSENT: side-side 2." in result.summary()
