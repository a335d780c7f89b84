"""Headings of sensors, and the nacelle's yaw from a record or a SCADA file."""

import numpy as np
import pandas as pd
import pytest

from vivjax.errors import InputError
from vivjax.records import Site, load_scada, load_site, open_record, windows, with_scada

FRAME = pd.DataFrame({"time_s": np.arange(1200) / 2, "a": np.random.default_rng(0).normal(size=1200)})


def test_site_keys(tmp_path):
    (tmp_path / "site.toml").write_text(
        '[rotor]\nyaw_column = "dir"\n[channels]\na = { direction = "x" }\nb = { direction = "y" }\n'
        'c = { direction = "z" }\nd = { direction = "y", heading_deg = -45, turns_with_nacelle = true }\n'
    )
    site = load_site(tmp_path / "site.toml")
    assert site.yaw_column == "dir"
    assert [channel.heading_deg for channel in site.channels] == [0, 270, None, 315]
    assert [channel.turns_with_nacelle for channel in site.channels] == [False, False, False, True]


@pytest.mark.parametrize(
    ("name", "values", "keys", "expected"),
    [
        ("yaw_deg", [350, 20], {}, 5),
        ("Nacelle position (°)", [350, -9999], {}, 350),
        ("yaw [rad]", [-np.pi / 2] * 2, {}, 270),
        ("dir", [80, 100], {"yaw_column": "DIR"}, 90),
        ("yaw_error", [1, 2], {}, np.nan),
        ("yaw", [0, 180], {}, np.nan),
    ],
)
def test_yaw_of_a_record_is_a_circular_mean(name, values, keys, expected):
    (window,) = windows(open_record(FRAME.assign(**{name: np.resize(values, 1200)}), site=Site(**keys)))
    assert [channel.name for channel in window.channels] == ["a"]
    np.testing.assert_allclose(window.yaw_deg, expected)


@pytest.mark.parametrize("speed", [{}, {"rpm": 9.0}])
def test_yaw_from_scada(speed):
    site = Site(yaw_column="dir")
    with pytest.raises(InputError, match="yaw_column 'dir'"):
        open_record(FRAME, site=site)
    (window,) = windows(open_record(FRAME, site=site, require_rotor=False))
    log = pd.DataFrame({"time_s": [-300, 300, 900], "dir": [340, 10, 100], **speed})
    found = with_scada(window, load_scada(log, site))
    assert (found.yaw_deg, found.rpm is None) == (355, not speed)
    assert np.isnan(with_scada(window, load_scada(log.assign(time_s=log.time_s + 900), site)).yaw_deg)
