import numpy as np
import pandas as pd
import pytest

from vivjax import InputError, Site
from vivjax.jobs.riser.reading import read_runs, seen_before
from vivjax.jobs.riser.training import Corpus
from vivjax.records import Channel


def frame(*names):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(names))), columns=names)


def lines(table, site=None):
    layout = read_runs(table, site, 10.0)[0]
    return {line.label: [layout.names[column] for column in line.columns] for line in layout.lines}


def test_names_give_lines_and_their_order():
    assert lines(frame("CF10", "IL9", "cf9", "IL10", "U")) == {
        "CF": ["cf9", "CF10"],
        "IL": ["IL9", "IL10"],
        "other": ["U"],
    }
    assert lines(frame("top_x", "top_y", "mid_x", "mid_y")) == {"X": ["top_x", "mid_x"], "Y": ["top_y", "mid_y"]}
    for names in ["z -2", "z -1", "z 3"], ["SN4821", "SN1037", "SN2000"]:
        assert lines(frame(*names)) == {"all": names}
    assert lines(frame("top", "mid", "foot")) == {"all": ["top", "mid", "foot"]}
    assert len(lines(frame("s1 (mm)", "s2 (mm)", "s3 (microstrain)", "s4 (microstrain)"))) == 2


def test_a_site_outranks_names():
    places = {"a1": (3, "y"), "a2": (1, "y"), "b1": (2, "y"), "b2": (1, "x")}
    site = Site(channels=tuple(Channel(name, position_m=z, direction=way) for name, (z, way) in places.items()))
    assert lines(frame(*places), site) == {"cross-flow": ["a2", "b1", "a1"], "in-line": ["b2"]}
    with pytest.raises(InputError, match="no position_m for a2"):
        lines(frame(*places), Site(channels=(Channel("a1", position_m=1), Channel("a2"))))


def test_runs_are_matched_by_name_and_given_back_as_they_came():
    first = frame("s1 (mm)", "s2 (mm)", "s3 (mm)")
    second = (first / 1e3).set_axis(["S1 (m)", "S2 (m)", "S3 (m)"], axis=1).iloc[:, [2, 0, 1]]
    one, two = read_runs([first, second], fs=10.0)[1]
    np.testing.assert_allclose(one.samples, two.samples)
    np.testing.assert_allclose(two.as_in_record(two.samples), second)
    assert one.record.source != two.record.source


def test_too_many_sensors_are_refused():
    with pytest.raises(InputError, match="200 sensors in each"):
        read_runs(np.random.default_rng(0).normal(size=(300, 201)), fs=10.0)


@pytest.mark.parametrize(
    ("period", "rows", "lengths"), [(5, 2000, (20, 20)), (30, 4000, (120, 90)), (5, 200, (10, 10))]
)
def test_default_lengths_are_in_cycles_and_fit_the_record(period, rows, lengths):
    layout, runs = read_runs(np.cos(2 * np.pi * np.arange(rows)[:, None] / period + np.arange(3)), fs=10.0)
    assert Corpus.of(layout, [runs[0].samples], "").lengths(None, None) == lengths


def test_a_test_record_may_lend_a_history_but_no_more():
    run = np.random.default_rng(0).normal(size=(400, 3))
    assert seen_before([run[:300]], [run[280:]], 20) == []
    assert "NOT A FAIR TEST" in seen_before([run[:300]], [run[200:]], 20)[0]


def test_runs_are_centred_each_on_its_own_and_told_apart_by_current():
    waves = [
        size * np.cos(rate * np.arange(600)[:, None] + np.arange(3)) for size, rate in ((1, 0.8), (0.3, 1), (1, 1))
    ]
    layout, runs = read_runs([waves[0], waves[1], waves[2] + 30, waves[2] - 5], fs=10.0)
    corpus = Corpus.of(layout, [run.samples for run in runs], "")
    assert corpus.like_the_last() == [False, False, True, True]
    np.testing.assert_allclose(corpus.runs[0][2], corpus.runs[0][3], atol=1e-6)
    np.testing.assert_allclose(corpus.gauges[0].restored(corpus.runs[0][3]), waves[2] - 5, atol=1e-6)
