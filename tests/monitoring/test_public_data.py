import importlib.util
from pathlib import Path

import numpy as np
import pytest

import vivjax


@pytest.fixture(scope="module")
def benchmark():
    spec = importlib.util.spec_from_file_location("benchmark", Path(__file__).parents[2] / "benchmarks/monitoring.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("temperatures", [0, 1, 7])
def test_the_z24_bridge_is_quiet_until_it_is_damaged(shared, benchmark, temperatures):
    hz, celsius = benchmark.z24(shared)
    conditions = celsius.iloc[:, -temperatures:] if temperatures else None
    assert 3462 < vivjax.track(hz, conditions=conditions, baseline_until=3116).alarms.raised_at.min() <= 3462 + 48


def test_the_pairs_of_a_real_tower_are_tracked(shared, benchmark):
    tracks = vivjax.track(benchmark.geyer(shared)).tracks
    for hz in benchmark.PAIRS_HZ:
        near = tracks.track[np.abs(tracks.frequency_hz / hz - 1) < 0.08]
        assert 2 <= near.nunique() <= 3 and near.notna().mean() > 0.8


def test_a_year_of_the_referee(shared, benchmark):
    row = benchmark.campaign_row(shared, 1, "all 0.3%", with_conditions=True)
    assert row["tracks"] == 4 and row["right_track"] > 0.98 and row["strays_left_out"] > 0.9
    assert row["alarms_before_change"] == 0 and row["hours_to_alarm"] < 24 and row["size error"] < 0.1
