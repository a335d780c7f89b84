from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import vivjax
from vivjax.cli import main
from vivjax.jobs.ablations.arms import TOPICS, Arm, arms_of, chosen
from vivjax.jobs.ablations.bench import Bench, as_seen_by
from vivjax.jobs.ablations.study import JUDGED, compare
from vivjax.jobs.models import load_model
from vivjax.modal.identification import find_modes
from vivjax.training.config import load_config

VALUES = load_config("ablations:smoke").to_dict()


def settings(arm):
    parts = [asdict(part) for part in arm[:2] if part]
    return {key: value for part in parts for key, value in part.items()} | {
        key: getattr(arm, key) for key in ("network", "cleaner", "comb")
    }


def test_each_arm_differs_from_its_reference_in_what_its_name_says():
    arms, changed = arms_of(VALUES), {}
    assert set(arms) == set(chosen("all"))
    for first, *rest in (each for key, topic in TOPICS.items() if key != "slots" for each in topic.comparisons):
        for name in rest:
            changed[name] = {key for key, value in settings(arms[name]).items() if value != settings(arms[first])[key]}
    assert changed.pop("peaks") == {"network", "cleaner"}
    assert changed.pop("local_no_auxiliary") == {"anchor", "smoothness", "distinctness"}
    assert changed.pop("local_agreement_alone") == {"anchor", "smoothness", "distinctness", "reconstruction"}
    meant = {"symmetric": "messages", "pooled": "frequency", "narrow": "slot_bands_hz", "wide": "slot_bands_hz"}
    for name, keys in changed.items():
        word = name.partition("_")[2].removeprefix("no_")
        assert keys == {meant.get(word, word)}, name


def test_a_choice_takes_topics_and_arms_however_they_are_typed():
    assert chosen("Comb; baseline-wide") == ["shipped", "shipped_no_comb", "baseline", "baseline_wide"]
    assert chosen("('comb', 'refinement')") == ["shipped", "shipped_no_comb", "peaks"]
    assert chosen("local_no_agreement") == ["local", "local_no_agreement"]


def test_verdicts_are_those_of_a_paired_t_test():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(20):
        before = rng.normal(5, 3, (3, 4))  # Seeds differ far more than arms do.
        after = before + rng.normal(rng.normal(0, 0.3, 4), 0.1, (3, 4))
        scores = pd.DataFrame([*before, *after], columns=list(JUDGED))
        scores = scores.assign(arm=list("aaabbb"), seed=[0, 1, 2] * 2, group="g", method="m")
        (row,) = compare(scores.sample(frac=1, random_state=0), "a", "b")
        test = stats.ttest_rel(after, before)
        for name, t, p in zip(("mistakes", "frequency", "damping", "MAC"), test.statistic, test.pvalue, strict=True):
            rose_for_the_worse = (t > 0) != (name == "MAC")
            expected = (p < 0.05 and not rose_for_the_worse, p < 0.05 and rose_for_the_worse)
            assert (name in row["better_in"], name in row["worse_in"]) == expected
            verdicts.add(expected)
    assert len(verdicts) == 3


def test_without_the_comb_or_the_cleaner_neither_acts(tmp_path):
    bench = Bench(tmp_path, VALUES["data"] | {"test_windows": 1}, None, (0, 1))
    (held,), (other,) = (bench.held("under_3p", seed) for seed in bench.seeds)
    assert not np.isin(held.truth.frequency, other.truth.frequency).any()

    def modelled(arm):
        prepared = as_seen_by(arm, held).prepared
        (found,) = find_modes(load_model(), [prepared.spectrum], [prepared.inputs])
        return {order for band in found.outcomes for order in band.projection.orders}

    assert 3 in modelled(Arm())
    assert modelled(Arm(comb=False)) == set()
    assert held.prepared.inputs.log_gain.min() < -1
    assert not as_seen_by(Arm(cleaner=False), held).prepared.inputs.log_gain.any()


def test_a_study_grows_arm_by_arm_and_repeats_nothing(tmp_path, monkeypatch):
    def run(only):
        options = [f"--config.workdir={tmp_path}", f"--config.only={only}", "--config.data.test_windows=1"]
        return vivjax.train(load_config("ablations:smoke", options), progress_bar=False)

    first = run("baseline_shape_prior")
    assert "SIMULATED" in first.summary()
    plain, prior = (pd.read_csv(tmp_path / "arms" / name / "metrics.csv") for name in first.scores.arm.unique())
    start = plain.step == 0  # The same weights and batch, so the losses differ by the prior alone.
    np.testing.assert_allclose((prior.loss - plain.loss)[start], prior.shape_prior[start], atol=1e-5)
    assert prior.shape_prior[start].min() > 1e-3
    assert load_model(tmp_path / "arms/baseline").architecture.detailed

    monkeypatch.setattr(Bench, "train", lambda *_: pytest.fail("trained again"))
    (tmp_path / "arms/baseline/scores.csv").unlink()
    second = run("baseline, comb")
    pd.testing.assert_frame_equal(second.scores[: len(first.scores)], first.scores)
    assert set(pd.read_csv(tmp_path / "comparisons.csv").topic) == {"shape_prior", "comb"}
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("data:image/png") == 2


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("only=combs", "refinement"),
        ("only=", "topics"),
        ("workers=-1", "--config.workers"),
        ("data.hard.weak.rpm=(9, 3)", "data.hard.weak"),
        ("wide_bands_hz=((2, 1),)", "(low, high)"),
        ("local.model.frequency=pooled", "pooled"),
    ],
)
def test_a_bad_option_gets_one_message_and_leaves_no_folder(option, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--config=ablations:smoke", f"--config.{option}"]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert named in message
    assert not list(tmp_path.iterdir())
