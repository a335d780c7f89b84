import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.jobs.track_modes import levels
from vivjax.records import Channel, Site


def on_right_track(result, label):
    real = label != "stray"
    counts = pd.crosstab(label[real], result.tracks.track[real])
    assert counts.idxmax(axis=1).is_unique
    return counts.max(axis=1).sum() / real.sum()


def test_modes_are_followed_through_a_crossing_and_named_by_direction(turbine):
    modes, label, conditions = turbine()
    pair = modes.assign(label=label).pivot_table("frequency_hz", "window_start", "label").dropna(subset=["FA1", "SS1"])
    assert 0.2 < (pair.FA1 > pair.SS1).mean() < 0.8
    result = vivjax.track(modes, conditions=conditions)
    assert result.tracks.track.nunique() == 4 and on_right_track(result, label) > 0.995
    assert result.tracks.track[label == "stray"].isna().mean() > 0.95
    for prefix, name in ("FA", "fore-aft"), ("SS", "side-side"):
        assert result.tracks.track[label.str.startswith(prefix)].str.startswith(name).mean() > 0.99
    assert result.alarms.empty


def test_an_unlogged_yaw_is_inferred_from_the_shapes(turbine):
    modes, label, _ = turbine(1)
    result = vivjax.track(modes)
    assert on_right_track(result, label) > 0.98
    assert result.tracks.track.dropna().str.startswith("mode").all()


def test_a_mirrored_sensor_pair_is_noticed_and_no_direction_is_named(turbine):
    modes, label, conditions = turbine(2)
    result = vivjax.track(modes, conditions=conditions.assign(yaw_deg=-conditions.yaw_deg))
    assert on_right_track(result, label) > 0.99 and "against the yaw" in result.summary()
    assert result.tracks.track.dropna().str.startswith("mode").all()


def test_the_sites_headings_outrank_the_channels_names(turbine):
    modes, label, conditions = turbine(3, 300)
    channels = [Channel(f"{axis}_{place}", height, heading_deg=heading)
                for place, height in (("mid", 40), ("top", 80)) for axis, heading in (("x", 90), ("y", 0))]  # fmt: skip
    tracks = vivjax.track(modes, conditions=conditions, site=Site(channels=tuple(channels))).tracks.track
    assert tracks[label == "FA1"].str.startswith("side-side").mean() > 0.99


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["AccX", "AccY", "AccZ"], [((0, 1), (0, 270), False)]),
        (["top NS", "max", "top EW"], [((0, 2), (0, 90), False)]),
        (["nac_FA", "nac_SS"], [((0, 1), (0, 90), True)]),
        (["x_1", "y_2", "ch3"], []),
    ],
)
def test_horizontal_pairs_are_known_by_name(names, expected):
    assert levels(names, Site()) == expected


@pytest.mark.parametrize("seed", [4, 5])
def test_names_stay_when_windows_are_appended(turbine, at, seed):
    modes, _, conditions = turbine(seed, drop=0.01)
    whole = vivjax.track(modes, conditions=conditions, baseline_until=at(500)).tracks.track
    for windows in 40, 150, 800:
        part = vivjax.track(modes[modes.window_start < at(windows)], conditions=conditions).tracks.track
        assert set(part.dropna()) == set(whole.dropna())
        assert (part == whole[: len(part)])[part.notna()].mean() > 0.98


def test_a_mode_that_comes_late_gets_a_track_and_renames_none(turbine, at):
    modes, label, conditions = turbine(6)
    modes = modes[(label != "FA2") | (modes.window_start >= at(600))]
    early = vivjax.track(modes[modes.window_start < at(600)], conditions=conditions, baseline_until=at(500))
    later = vivjax.track(modes, conditions=conditions, baseline_until=at(500))
    assert len(early.overview) == 3 and len(later.overview) == 4
    assert set(early.overview.track) < set(later.overview.track)
    assert later.alarms.empty and "Not watched" in later.summary()


def test_rows_in_any_order_get_the_same_tracks(turbine):
    modes, _, conditions = turbine(7, 200)
    order = np.random.default_rng(0).permutation(len(modes))
    plain, mixed = (vivjax.track(each, conditions=conditions).tracks for each in (modes, modes.iloc[order]))
    pd.testing.assert_frame_equal(mixed, plain.iloc[order].reset_index(drop=True))


def test_poles_of_no_mode_make_no_track(turbine, tmp_path):
    modes, label, _ = turbine(8)
    assert vivjax.track(modes[label == "stray"], tmp_path).tracks.track.isna().all()


def test_pooled_damping_is_unbiased_and_tight(turbine):
    modes, label, conditions = turbine(9)
    result = vivjax.track(modes, conditions=conditions)
    pooled = result.damping[result.damping.track == result.tracks.track[label == "SS1"].mode()[0]]
    assert list(pooled.state) == ["8 to 10 rpm", "10 to 12 rpm", "12 to 14 rpm"]
    standard_error = 0.25 / np.sqrt(pooled.windows)
    assert (np.abs(np.log(pooled.damping_ratio / 0.01)) < 3.5 * standard_error).all()
    # An interval from 16 batches is itself uncertain by 18%.
    np.testing.assert_allclose(np.log(pooled.damping_high / pooled.damping_ratio), 2.13 * standard_error, rtol=0.55)
