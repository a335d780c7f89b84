"""`vivjax generate` on a simulated riser with two directions."""

import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax import InputError, cli
from vivjax.jobs.riser import generator
from vivjax.viv import evaluation, physics
from vivjax.viv.gauge import gauge_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generate")
    vivjax.simulate_riser(folder, preset="ndp", sensors=5, fs=30.0, duration_s=60.0, quantity="strain")
    table = pd.read_csv(folder / "record_0000.csv")
    (table.set_index("time") * 1e6 + 40).add_suffix(" (microstrain)").to_csv(folder / "run.csv")
    assert cli.main(["generate", str(folder / "run.csv"), "--length", "700", "--out", str(folder / "out")]) == 0
    return folder


def real(folder):
    return pd.read_csv(folder / "run.csv", index_col=0).to_numpy()


def test_records_are_like_the_real_one_and_no_copy_of_it(folder):
    saved, true = np.load(folder / "out/generated.npz"), real(folder)[None]
    records = saved["records"]
    assert records.shape == (16, 700, 5)
    assert saved["fs"] == pytest.approx(30)
    np.testing.assert_allclose(records.mean((0, 1)), true.mean((0, 1)), atol=0.05 * true.std())
    np.testing.assert_allclose(physics.rms_along_span(records), physics.rms_along_span(true), rtol=0.1)
    assert physics.dominant_frequency_hz(records, 30) == pytest.approx(
        physics.dominant_frequency_hz(true, 30), rel=0.02
    )
    likeness = pd.read_csv(folder / "out/likeness.csv").iloc[0]
    assert abs(likeness.fatigue_pct) < 25
    assert likeness.novelty > 0.7


def test_a_saved_model_draws_the_same_and_a_record_does_not_depend_on_the_count(folder):
    first = np.load(folder / "out/generated.npz")["records"]
    again, other = (
        vivjax.generate(folder / "run.csv", model=folder / "out", count=3, length=700, seed=seed) for seed in (0, 1)
    )
    np.testing.assert_allclose(again.records, first[:3], rtol=1e-6)
    assert abs(other.records - first[:3]).mean() > 0.5 * first.std()


def test_continuations_start_where_the_record_ends_and_stay_bounded(folder):
    table = pd.read_csv(folder / "run.csv")
    drawn = vivjax.generate(table[:1000], model=folder / "out", length=200, continued=True).records
    true = real(folder)
    assert np.mean((drawn[:, :3] - true[1000:1003]) ** 2) < 0.2 * true.var()
    assert drawn[:, -1].std(0).mean() > 0.5 * true.std()
    wild = generator.load_generator(folder / "out").drawn(2, 200, 0, 50e-6 * true)
    assert abs(wild[:, 30:] * 1e6 - 40).max() < 3 * abs(true - 40).max()


def test_likeness_tells_copies_and_wrong_physics(folder):
    true = real(folder)
    gauge = gauge_of([true], np.arange(5.0))
    run = gauge.standardised(true)
    copied = evaluation.likeness(1.2 * run[None], [run], None, gauge, 30)
    assert (copied["rms_pct"], copied["fatigue_pct"]) == pytest.approx((20, 100 * (1.2**3 - 1)))
    assert evaluation.likeness(run[None], [run], None, gauge, 30)["novelty"] < 1e-6


def test_too_much_is_refused_before_training(folder):
    with pytest.raises(InputError, match="over the limit"):
        vivjax.generate(folder / "run.csv", count=10**5, length=10**4)
