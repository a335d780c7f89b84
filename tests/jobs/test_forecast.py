"""`vivjax forecast` on a noisy travelling wave, whose least error is known."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal

import vivjax
from vivjax import InputError, cli

FS, HISTORY, HORIZON, NOISE = 50.0, 10, 4, 0.05
PLACES = np.array([1.0, 2.0, 3.0, 4.0, 5.5, 6.5])
NAMES = ["=a", "<b>", "c", "dead", "$e^$", "f"]


def wave(rows, seed, places=PLACES):
    rng = np.random.default_rng(seed)
    envelope = scipy.signal.lfilter([0.14], [1, -0.99], rng.normal(size=(rows + 300, 1, 2)) @ [1, 1j], axis=0)[300:]
    return (envelope * np.exp(1j * (1.1 * np.arange(rows)[:, None] - 0.9 * places))).real


def record(rows, seed):
    values = wave(rows, seed) + NOISE * np.random.default_rng(seed + 100).normal(size=(rows, 6)) + 3.0
    return pd.DataFrame(np.where(np.arange(6) == 3, 0.0, values), columns=NAMES)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    channels = [
        f'"{name}" = {{ position_m = {place}, unit = "mm" }}' for name, place in zip(NAMES, PLACES, strict=True)
    ]
    (folder / "site.toml").write_text("\n".join(["[channels]", *channels]))
    for name, rows, seed in ("one", 300, 0), ("two", 250, 1), ("test", 400, 2):
        record(rows, seed).iloc[:, :: -1 if name == "test" else 1].to_csv(folder / f"{name}.csv", index=False)
    words = f"one.csv two.csv --test test.csv --site site.toml --fs {FS} --history {HISTORY} --horizon {HORIZON}"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert cli.main(["forecast", *words.split(), "--at", "4", "--out", "out"]) == 0
    return folder


def backtest(folder, test, **options):
    return vivjax.forecast(record(HISTORY, 0), test=test, fs=FS, model=folder / "out", **options).backtest


def test_the_backtest_is_in_the_records_units_and_order_and_near_the_least_error(folder):
    saved, test = np.load(folder / "out/backtest.npz"), pd.read_csv(folder / "test.csv")
    assert saved["origin"].tolist() == list(range(HISTORY, 400 - HORIZON + 1))
    assert saved["channels"].tolist() == NAMES[::-1]
    misses, live = (
        saved["prediction"] - test.to_numpy()[saved["origin"][:, None] + np.arange(HORIZON)],
        test.columns != "dead",
    )
    least = NOISE**2 + 0.14**2 * np.cumsum(0.99 ** (2 * np.arange(HORIZON)))
    np.testing.assert_allclose(np.mean(misses[..., live] ** 2, axis=(0, 2)), least, rtol=0.25)
    assert (misses[..., ~live] == 0).all()
    covered = np.mean((abs(misses) <= saved["half_width"])[..., live], axis=(0, 2))
    assert ((covered > 0.84) & (covered < 0.96)).all()
    scores = pd.read_csv(folder / "out/scores.csv").set_index(["method", "step"])
    assert set(scores.index.levels[0]) == {"VIVformer", "persistence", "ridge VAR", "stencil", "Hankel DMD"}
    wanted = np.mean(misses[..., live] ** 2, axis=(0, 2)) / test.loc[:, live].var(ddof=0).mean()
    np.testing.assert_allclose(scores.error["VIVformer"], wanted, rtol=1e-3)


def test_the_table_continues_each_run_also_where_there_is_no_sensor(folder):
    table = pd.read_csv(folder / "out/forecast.csv")
    assert table.channel.unique().tolist() == ["'=a", *NAMES[1:], "at 4"]
    first = table[table.source == "one.csv"].set_index("channel")
    np.testing.assert_allclose(first.time["c"], (300 + np.arange(HORIZON)) / FS)
    assert first.low["dead"].isna().all()
    # The wave at 4 m is a known sum of those at 2 m and 3 m.
    between = 2 * np.cos(0.9) * (first.forecast["c"].to_numpy() - 3) - (first.forecast["<b>"].to_numpy() - 3)
    np.testing.assert_allclose(first.forecast["at 4"], 3 + between, atol=0.1)
    assert "<b>" not in (folder / "out/report.html").read_text()


@pytest.mark.parametrize("origin", [HISTORY, 57])
def test_nothing_from_a_forecasts_origin_on_can_change_it(folder, origin):
    test = record(120, 3)
    test.iloc[[5, 50, origin - 1], 2] = np.nan
    test.iloc[origin - 4 : origin, 5] = 2.5  # Not yet stuck.
    changed = test.copy()
    changed.iloc[origin:] = 7 * record(120, 4).iloc[origin:]
    changed.iloc[origin:, 5], changed.iloc[origin : origin + 3, :2] = 2.5, np.nan
    one, two = (backtest(folder, each) for each in (test, changed))
    before = slice(origin - HISTORY + 1)
    assert one.origin[before][-1] == two.origin[before][-1] == origin
    np.testing.assert_array_equal(one.prediction[before], two.prediction[before])
    np.testing.assert_array_equal(one.half_width[before], two.half_width[before])
    assert abs(one.prediction[-1] - two.prediction[-1]).max() > 1


def test_a_stream_gives_the_backtests_forecasts_and_waits_out_a_gap(folder):
    test = record(80, 5)
    test.iloc[20, 1], test.iloc[40:46], test.iloc[58:, 0] = np.nan, np.nan, 3.3
    stream, wanted = vivjax.load_forecaster(folder / "out").stream(), backtest(folder, test)
    pushed = {origin: stream.push(row[::-1]) for origin, (_, row) in enumerate(test.iloc[:-HORIZON].iterrows(), 1)}
    assert [origin for origin, each in pushed.items() if each is not None] == wanted.origin.tolist()
    assert 45 not in wanted.origin
    np.testing.assert_allclose([pushed[origin].mean for origin in wanted.origin], wanted.prediction, atol=1e-4)
    np.testing.assert_allclose(
        [pushed[origin].high for origin in wanted.origin], wanted.prediction + wanted.half_width, atol=1e-4
    )


def test_a_record_in_other_stated_units_gets_the_same_forecast_in_them(folder):
    site, test = vivjax.Site(), record(40, 6)
    stated = [(test * scale).add_suffix(unit) for scale, unit in ((1, " (mm)"), (1e-3, " (m)"))]
    one, two = (vivjax.forecast(each, fs=FS, site=site, model=folder / "out").table for each in stated)
    np.testing.assert_allclose(one.forecast, 1e3 * two.forecast, rtol=1e-5)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (record(50, 0), {"fs": 60.0}, "sampled at 60 Hz, and the model at 50 Hz"),
        (record(50, 0).iloc[:, :5], {}, "channel 'f', which this file lacks"),
        (
            record(50, 0).assign(g=np.cos(np.arange(50))),
            {"site": vivjax.Site()},
            "7 channels are not the 6 of the model",
        ),
        (1e3 * record(50, 0), {}, "Check its units"),
        (record(HISTORY - 1, 0), {}, "last 10 rows, and there are only 9"),
        (record(50, 0), {"horizon": HORIZON + 1}, "forecasts up to 4"),
        (record(50, 0), {"at": [7.0]}, "Use 1 to 6.5 m"),
        (record(50, 0), {"test": record(HISTORY + HORIZON - 1, 1)}, "test record of 14 to"),
        (record(50, 0), {"model": None, "history": 20, "horizon": 20}, "50 rows are too few"),
        (record(50, 0), {"model": None, "history": 0}, "whole number from 1"),
        ([], {}, "No record"),
        (record(50, 0), {"site": vivjax.Site()}, "is not stated, and in the model mm"),
        (np.ones((90, 3)), {"model": None}, "no sensor moves"),
    ],
)
def test_what_does_not_fit_gets_one_message_and_writes_nothing(folder, tmp_path, samples, options, cause):
    with pytest.raises(InputError, match=cause):
        vivjax.forecast(samples, tmp_path / "out", **{"fs": FS, "model": folder / "out"} | options)
    assert not (tmp_path / "out").exists()


def test_a_model_can_be_used_in_its_own_folder_but_not_as_a_generator(folder, tmp_path):
    vivjax.forecast(record(50, 0), tmp_path, fs=FS, model=folder / "out", test=record(30, 1))
    vivjax.load_forecaster(folder / "out").save(tmp_path / "weights.npz")
    vivjax.forecast(record(50, 0), tmp_path, fs=FS, model=tmp_path)
    assert not (tmp_path / "backtest.npz").exists()
    with pytest.raises(InputError, match="weights of the forecaster"):
        vivjax.generate(record(50, 0), fs=FS, model=tmp_path)


@pytest.mark.parametrize("shift", [[0.5, -1, 2, 0, 1, 0.3], [0, 0, 1, 0, 0, 0]])
def test_a_new_static_offset_moves_the_forecast_with_it(folder, shift):
    plain, shifted = (backtest(folder, record(200, 7) + each).prediction for each in (0, np.array(shift)))
    assert np.sqrt(np.mean((shifted - plain - shift) ** 2)) < 0.1  # The first step's own error is 0.15.


def test_a_run_that_no_forecast_can_follow_does_not_stop_the_others(folder):
    result = vivjax.forecast([record(50, 0), record(5, 1)], fs=FS, model=folder / "out")
    assert result.table.source.nunique() == 1
    assert any("there are only 5" in fact for fact in result.facts)


def test_labelled_frames_are_matched_by_name_or_refused(folder):
    model, table = vivjax.load_forecaster(folder / "out"), record(30, 8)
    renamed = table.iloc[:, ::-1].rename(columns=lambda name: f"{name.upper()} (mm)").assign(time=0)
    np.testing.assert_array_equal(model.predict(renamed).mean, model.predict(table.to_numpy()).mean)
    with pytest.raises(InputError, match="not the model's channels"):
        model.predict(table.add_suffix(" (cm)"))
