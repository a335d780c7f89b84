import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from vivjax.errors import InputError
from vivjax.jobs import pairs, simulated
from vivjax.jobs.cleaners import load_cleaner
from vivjax.jobs.harmonic_cleaner import train_cleaner
from vivjax.modal import twins
from vivjax.modal.cleaner import log_gains
from vivjax.training.config import load_config

DATA = load_config("harmonic_cleaner:smoke").data.to_dict()


def write_pair(path, index, **changes):
    records = pairs.simulated_records(DATA, simulated.TEST, index)
    rpm = np.full(len(records.turning), records.rotor.rate / 10)
    arrays = {"rotating": records.turning.reshape(-1, 4, 3), "standstill": records.twin.reshape(-1, 4, 3)}
    arrays |= {"rpm": rpm, "fs": records.fs} | changes
    np.savez(path, **{name: each for name, each in arrays.items() if each is not None})


def test_the_smoke_variant_trains_on_files_too_and_writes_a_run(tmp_path):
    for index in range(2):
        write_pair(tmp_path / f"pair_{index}.npz", index)
    folder = tmp_path / "run"
    config = load_config("harmonic_cleaner:smoke", [f"--config.workdir={folder}", f"--config.data.path={tmp_path}"])
    assert "SIMULATED" in train_cleaner(config.to_dict(), False).summary()
    scores = pd.read_csv(folder / "scores.csv")
    assert set(scores.source) == {"simulator", "files"} and set(scores.method) == {"cleaner", "fixed notch"}
    assert set(scores.seed.dropna()) == {0, 1}
    assert np.isfinite(pd.read_csv(folder / "metrics.csv").loss).all()
    assert (folder / "report.html").read_text().count("data:image/png") == 4
    assert load_cleaner(folder).architecture == replace(load_cleaner().architecture, film=False)


def test_the_shipped_weights_beat_a_fixed_notch_on_held_out_pairs():
    rng = np.random.default_rng(0)
    records = [pairs.simulated_records(DATA, simulated.TEST, index) for index in range(20)]
    held = [pairs.pair_of(each, rng, each.rotor) for each in records]
    ours = twins.score(zip(held, log_gains(load_cleaner(), [each.spectrum for each in held]), strict=True))
    notch = twins.score((each, twins.fixed_notch(each.spectrum)) for each in held)
    assert ours["peaks_removed_pct"] > max(notch["peaks_removed_pct"], 85)
    assert ours["under_standing_pct"] > notch["under_standing_pct"]
    assert ours["away_change_p95_db"] < 1


def test_a_blurred_rotor_owns_up_to_what_it_misses():
    rotor = pairs.simulated_records(DATA, simulated.TEST, 0).rotor
    mean_only = pairs.blurred(rotor, 1)
    np.testing.assert_allclose(mean_only.speed, rotor.rate)
    assert mean_only.doubt == pytest.approx(rotor.speed.std())
    assert 0 < pairs.blurred(rotor, 0.05).doubt < mean_only.doubt


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rpm": None}, "cannot read"),
        ({"standstill": np.ones((10, 4, 3))}, "unlike shapes"),
        ({"rpm": np.full(6000, np.nan)}, "not finite"),
        ({"rpm": np.zeros(6000)}, "turns"),
    ],
)
def test_a_bad_pair_is_named(tmp_path, changes, message):
    write_pair(tmp_path / "bad.npz", 0, **changes)
    with pytest.raises(InputError, match=f"bad.npz.*{message}"):
        pairs.read_records(tmp_path / "bad.npz")


@pytest.mark.parametrize("override", ["data.path=no_such_folder", "data.views=0", "without=('gain',)"])
def test_a_bad_config_is_refused_before_a_folder_is_made(tmp_path, override):
    config = load_config("harmonic_cleaner:smoke", [f"--config.workdir={tmp_path / 'run'}", f"--config.{override}"])
    with pytest.raises(InputError, match=override.partition("=")[0]):
        train_cleaner(config.to_dict(), False)
    assert not (tmp_path / "run").exists()


def test_loading_imports_nothing_that_only_training_needs():
    code = "import sys; from vivjax.jobs.cleaners import load_cleaner; load_cleaner(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"optax", "orbax.checkpoint", "matplotlib", "vivjax.simulate"} & set(loaded)
