"""Records that others measured or simulated. The expected values are from the SOURCE.md beside each."""

import numpy as np
import pytest
import scipy.io

import vivjax
from vivjax.modal.metrics import mac


def count_between(modes, low_hz, high_hz):
    return int(modes.frequency_hz.between(low_hz, high_hz).sum())


@pytest.fixture(scope="module")
def bridge(shared):
    """The modes found in the whole hour, and the true shapes at the sensors."""
    path = shared / "data/lysefjord_sim/BridgeData.mat"
    modes = vivjax.identify(path, variable="rz", fs=15, quantity="displacement", window_s=3600).modes
    sensors_m, span_m = [50.8, 135.5, 220.2, 304.9, 389.5], np.linspace(0, 446, 80)
    return modes, np.array([np.interp(sensors_m, span_m, each) for each in scipy.io.loadmat(path)["phi"]])


def test_lysefjord_bridge_gives_its_six_modes(bridge):
    modes, shapes = bridge[0][:6], bridge[1]
    # The peaks observed in the record: the simulation's time step lowers the top two from their nominal values.
    np.testing.assert_allclose(modes.frequency_hz, [0.205, 0.319, 0.439, 0.582, 0.853, 1.172], rtol=0.01)
    real, imaginary = (modes.filter(like=f"shape_{part}_").to_numpy() for part in ("re", "im"))
    assert np.diagonal(mac(real + 1j * imaginary, shapes)).min() > 0.99


def test_lysefjord_bridge_gives_no_other_mode(bridge):
    assert list(bridge[0].frequency_hz[6:]) == []  # The simulation has only six.


def test_heritage_court_gives_its_three_close_modes_and_the_next_two(shared):
    for name in "dherita1.asc", "dherita2.asc":
        modes = vivjax.identify(shared / "data/heritage_court" / name, fs=40).modes
        # The reference peaks were read from bins 0.02 to 0.04 Hz wide. Nobody knows what else a real building has.
        lowest = modes.frequency_hz[modes.frequency_hz.between(1.2, 1.5) | modes.frequency_hz.between(3.7, 4.4)]
        np.testing.assert_allclose(lowest, [1.23, 1.29, 1.45, 3.87, 4.26], atol=0.04, err_msg=name)


def test_operating_turbine_gives_the_first_pair_and_the_hump(shared):
    modes = vivjax.identify(shared / "data/turbine_tower/good_tdms_1.tdms").modes
    assert count_between(modes, 0.35, 0.39) == 2
    assert count_between(modes, 1.4, 1.6) >= 1
    assert count_between(modes, 0.79, 0.815) == 0  # 3P, the highest peak of the record.
    assert set(modes.window_start) == {"2020-04-09T22:00:00Z"}


def test_operating_turbine_gives_its_speed_and_no_rotor_order_as_a_mode(shared):
    result = vivjax.identify(shared / "data/turbine_tower/good_tdms_1.tdms")
    assert result.windows.rpm[0] == pytest.approx(16.06, rel=0.01)
    left_out = result.candidates
    for order, line_hz in zip([1, 3, 6, 9, 12, 15], [0.268, 0.803, 1.606, 2.409, 3.213, 4.016], strict=True):
        assert count_between(result.modes, 0.997 * line_hz, 1.003 * line_hz) == 0
        labelled = left_out[left_out.reason == f"rotor order {order}P"]
        assert count_between(labelled, 0.99 * line_hz, 1.01 * line_hz) >= 1, order


def test_nacelle_record_gives_the_tower_mode_in_every_window_and_no_hump(shared):
    result = vivjax.identify(shared / "data/turbine_nacelle/df-20231203_020000.parquet.gzip")
    np.testing.assert_allclose(result.windows.rpm, 9.9, rtol=0.06)  # The speed varies from window to window.
    for window in result.windows.itertuples():
        modes = result.modes[result.modes.window_start == window.window_start]
        assert count_between(modes, 0.22, 0.23) >= 1
        for order in 3, 6, 12:
            assert count_between(modes, *np.array([0.96, 1.04]) * order * window.rpm / 60) == 0, order


def test_no_rotor_is_invented_for_a_building_or_a_bridge(shared):
    buildings = vivjax.identify(sorted((shared / "data/heritage_court").glob("*.asc")), fs=40, method="network")
    bridge = vivjax.identify(shared / "data/lysefjord_sim/BridgeData.mat", quantity="displacement", method="network")
    assert set(buildings.windows.rpm_from) | set(bridge.windows.rpm_from) == {"no rotor found"}
