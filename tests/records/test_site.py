"""The site file, and which columns become channels."""

import numpy as np
import pandas as pd
import pytest

from vivjax.errors import InputError
from vivjax.records import Channel, Site, load_site, open_record, windows

VALUES = np.random.default_rng(0).normal(size=(100, 3))


def test_site_is_read(tmp_path):
    (tmp_path / "site.toml").write_text(
        '\ufeffname = "T22"\nband_hz = [0.1, 4]\nquantity = "Acceleration"\n[rotor]\ncolumn = "n"\n'
        '[channels]\ntop = { height_m = 78, direction = "X", unit = "g", scale = -1 }\nlow = { position_m = 2 }\n',
        encoding="utf-8",
    )
    channels = (Channel("top", 78, "x", unit="g", scale=-1), Channel("low", position_m=2))
    assert load_site(tmp_path / "site.toml") == Site("T22", (0.1, 4), "acceleration", channels, "n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("band = [0.1, 4]", "unknown key 'band'.*Did you mean band_hz"),
        ("band_hz = [4, 0.1]", "low < high"),
        ("band_hz = [0,1, 4]", "low < high"),
        ("name = T22", "not valid TOML"),
        ('quantity = "force"', "one of acceleration"),
        ("channels.a = 17", "not a table"),
        ('channels.a = { height_m = "17 m" }', "finite number"),
        ('channels.a = { unit = "volt" }', "unknown unit"),
        ("channels.a = { scale = 0 }", "scale"),
        ('quantity = "strain"\nchannels.a = { unit = "g" }', "no unit of strain"),
    ],
)
def test_bad_site_is_refused(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError, match=rf"site\.toml: .*{cause}"):
        load_site(tmp_path / "site.toml")


def test_site_chooses_orders_and_converts():
    frame = pd.DataFrame(VALUES, columns=["X Top", "spare", "y_top [mm/s²]"]).assign(**{"omega (rad/s)": np.pi})
    site = Site(channels=(Channel("y_top"), Channel("x_top", unit="mg", scale=2)), rotor_column="Omega")
    record = open_record(frame, site=site, fs=10)
    (window,) = windows(record)
    assert (record.quantity, record.ignored) == ("acceleration", ("spare",))
    np.testing.assert_allclose(window.samples, VALUES[:, [2, 0]] * [1e-3, 2 * 9.80665e-3])
    np.testing.assert_allclose(window.rpm, 30)


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        (Site(channels=(Channel("d"),)), "channel 'd', which this file lacks.*a, b, c"),
        (Site(rotor_column="rpm"), "rotor column 'rpm', which this file lacks"),
        (Site(channels=(Channel("a", scale=9.81),)), "may or may not convert"),
    ],
)
def test_site_that_does_not_fit_is_refused(site, cause):
    with pytest.raises(InputError, match=cause):
        open_record(pd.DataFrame(VALUES, columns=["a [g]", "b", "c"]), site=site, fs=10)


def test_operating_columns_are_not_channels():
    vibration = ["x_17m", "yaw_bearing_acc", "cross_wind", "TwHt1ALxt", "template", "z_counts"]
    operating = ["Wind speed (m/s)", "BldPitch1", "power_kw", "YAW", "air_temp", "counter", "Unnamed: 0", "q [°C]"]
    names = [*vibration, *operating, "generator_rpm", "Rotor Speed"]
    record = open_record(pd.DataFrame(np.random.default_rng(0).normal(size=(50, len(names))), columns=names), fs=10)
    assert [channel.name for channel in record.channels] == vibration
    assert record.rotor_column == "Rotor Speed"
