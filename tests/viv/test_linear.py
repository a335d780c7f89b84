import chex
import numpy as np
import pytest
import scipy.signal

from vivjax import InputError
from vivjax.viv import baselines, examples, linear, residuals

LIVE = np.ones(5, bool)


def autoregression(rows, pole=0.8):
    run = scipy.signal.lfilter([1], [1, -pole], np.random.default_rng(0).normal(size=(rows, len(LIVE))), axis=0)
    return run * np.sqrt(1 - pole**2)


@pytest.mark.parametrize("seed", range(5))
def test_no_fold_trains_on_a_row_that_it_has_to_forecast(seed):
    rng = np.random.default_rng(seed)
    history, horizon = rng.integers(1, 12, 2)
    runs = np.split(np.arange(600.0)[:, None], np.sort(rng.choice(600, 2)))
    runs[-1][-20:-17] = np.nan
    cut = examples.cut(runs, history, horizon)
    rows = np.concatenate([cut.history, cut.future], axis=-1)[:, 0]
    assert (np.diff(rows) == 1).all()
    assert all(any(row[0] in run and row[-1] in run for run in runs) for row in rows)
    for fold in cut.folds:
        assert not np.isin(rows[fold.train], cut.future[fold.held]).any()


@pytest.mark.parametrize(("history", "horizon"), [(20, 20), (4, 1), (3, 50), (100, 2)])
def test_the_length_that_a_refusal_asks_for_is_enough(history, horizon):
    with pytest.raises(InputError, match=r"at least \d+ rows") as refusal:
        examples.cut([np.zeros((history + horizon, 1))], history, horizon)
    assert examples.enough([np.zeros((int(str(refusal.value).split("least ")[1].split()[0]), 1))], history, horizon)


@pytest.mark.parametrize("tune", [linear.tuned_var, linear.tuned_stencil])
def test_filters_reach_the_least_error_of_an_autoregression(tune):
    cut = examples.cut([autoregression(4000)], 3, 4)
    tuned = tune(cut.history, cut.future, LIVE, cut.folds, True)
    least = 1 - 0.8 ** (2 * np.arange(1, 5))
    for forecast in tuned.held_out, linear.apply(tuned.filter, cut.history):  # 20,000 values scatter by about 2%.
        np.testing.assert_allclose(np.mean((forecast - cut.future) ** 2, axis=(0, 1)), least, rtol=0.05)


def test_baselines_on_two_travelling_waves():
    time, place = np.arange(500)[:, None], np.arange(len(LIVE))
    run = np.cos(0.9 * time - 0.7 * place) + 0.5 * np.cos(0.4 * time + 1.1 * place)
    train, test = examples.cut([run[:400]], 8, 6), examples.cut([run[400:]], 8, 6)
    errors = {}
    for name, each in baselines.fit(train, LIVE).items():
        chex.assert_equal_shape([each.validation, train.future[train.folds[0].held]])
        errors[name] = np.mean((each.forecast(test.history) - test.future)[..., -1] ** 2)
    assert errors.pop("persistence") == pytest.approx(1 - np.cos(0.9 * 6) + 0.25 * (1 - np.cos(0.4 * 6)), rel=0.03)
    assert set(errors) == {"ridge VAR", "stencil", "Hankel DMD"}
    assert max(errors.values()) < 1e-4


def test_colouring_has_the_covariance_of_the_misses():
    rng, live = np.random.default_rng(0), np.array([True, True, False, True])
    mixing = np.repeat(live * [1, 5, 1, 0.2], 2)[:, None] * rng.normal(size=(8, 8))
    misses = (rng.normal(size=(20_000, 8)) @ mixing.T).reshape(-1, 4, 2)
    root = residuals.colouring(misses, live, [examples.Fold(np.arange(16_000), np.arange(16_000, 20_000))])
    rows, size = np.repeat(live, 2), np.linalg.norm(mixing, axis=1)
    gap = (root @ root.T - mixing @ mixing.T)[np.ix_(rows, rows)] / np.outer(size[rows], size[rows])
    assert abs(gap).max() < 0.04  # Four standard errors of a variance.
