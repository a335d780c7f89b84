"""The classical methods through `identify`, and on the records of others."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

import vivjax
from vivjax import classical


@pytest.mark.parametrize("method", ["ssi-cov", "fdd"])
def test_identify_writes_the_usual_tables_and_the_diagnostics(towers, tmp_path, method):
    result = vivjax.identify(towers / "record_0000.csv", tmp_path, site=towers / "site.toml", method=method)
    truth = pd.read_csv(towers / "truth.csv").query("source == 'record_0000.csv'")
    np.testing.assert_allclose(result.modes.frequency_hz, truth.frequency_hz, rtol=0.01)
    assert result.modes.frequency_std_hz.isna().all()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'alt="Frequency and damping under other settings"' in page
    assert ('alt="Stabilisation diagram"' in page) == (method != "fdd")


@pytest.mark.parametrize("method", ["ssi-data", "fdd"])
def test_a_window_with_no_mode_has_a_report(tmp_path, method):
    noise = np.random.default_rng(0).standard_normal((600, 1))
    assert vivjax.identify(noise, tmp_path, fs=20, method=method, seek_rotor=False).modes.empty
    assert "Dependence on the settings" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("method", classical.METHODS)
def test_an_hour_of_the_simulated_bridge_gives_its_six_modes(shared, method):
    samples = loadmat(shared / "data/lysefjord_sim/BridgeData.mat")["rz"].T
    modes = classical.identify(samples, 15, method).modes
    np.testing.assert_allclose(modes.frequency, [0.205, 0.319, 0.439, 0.582, 0.853, 1.172], rtol=0.005)  # Its peaks.
    np.testing.assert_allclose(modes.damping_ratio, 0.005, rtol=0.3)
