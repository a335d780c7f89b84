import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from vivjax.errors import InputError
from vivjax.training import runs

PARAMS = {"a/b": np.float32([[1, 2]]), "a": {"b": np.complex64(1j), "layers": [np.arange(3), (np.ones(0),)], "no": {}}}


def test_weights_come_back_exactly_from_the_file_or_its_folder(tmp_path):
    runs.save_weights(tmp_path / "weights.npz", PARAMS, {"width": np.int64(64), "band_hz": (0.1, 4)})
    assert [path.name for path in tmp_path.iterdir()] == ["weights.npz"]
    for path in tmp_path, tmp_path / "weights.npz":
        params, metadata = runs.load_weights(path)
        np.testing.assert_equal(params, PARAMS)
        assert params["a/b"].dtype == np.float32 and isinstance(params["a"]["layers"][1], tuple)
        assert metadata == {"width": 64, "band_hz": [0.1, 4]}


def test_a_failed_write_keeps_the_old_weights(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    runs.save_weights(tmp_path / "w", PARAMS, {"old": True})
    with pytest.raises(TypeError):
        runs.save_weights(tmp_path / "w", {"a": object()}, {})
    monkeypatch.setattr(runs.os, "fsync", disk_full)
    with pytest.raises(InputError, match="No space"):
        runs.save_weights(tmp_path / "w", PARAMS, {})
    assert runs.load_weights(tmp_path / "w")[1] == {"old": True} and len(list(tmp_path.iterdir())) == 1


def test_missing_foreign_and_newer_files_are_named(tmp_path, monkeypatch):
    path = tmp_path / "weights.npz"
    with pytest.raises(InputError, match=r"weights\.npz: cannot read"):
        runs.load_weights(tmp_path)
    np.savez(path, samples=np.ones(3))
    with pytest.raises(InputError, match="not a vivjax weights file"):
        runs.load_weights(path)
    with monkeypatch.context() as patch:
        patch.setattr(runs, "FORMAT_VERSION", runs.FORMAT_VERSION + 1)
        runs.save_weights(path, PARAMS, {})
    with pytest.raises(InputError, match="Upgrade"):
        runs.load_weights(path)


def test_damage_is_either_reported_or_harmless(tmp_path):
    path = tmp_path / "weights.npz"
    runs.save_weights(path, PARAMS, {})
    good = path.read_bytes()
    for place in range(0, len(good), 3):
        for content in good[:place], good[:place] + bytes([good[place] ^ 0x55]) + good[place + 1 :]:
            path.write_bytes(content)
            try:
                np.testing.assert_equal(runs.load_weights(path), (PARAMS, {}))
            except InputError as error:
                assert "damaged" in str(error)


def test_a_run_folder_takes_one_config_only(tmp_path):
    config = {"seeds": (0, 1), "train": {"steps": 5, "rate": 1, "floor": np.nan}, "path": Path("data")}
    folder = runs.start_run(tmp_path / "run", config)
    runs.start_run(folder, {**config, "train": {**config["train"], "rate": 1.0}})
    with pytest.raises(InputError, match=r"train\.steps was 5, now 6"):
        runs.start_run(folder, {**config, "train": {**config["train"], "steps": 6}})
    assert json.loads((folder / "config.json").read_text())["train"]["steps"] == 5
    assert json.loads((folder / "versions.json").read_text())["numpy"] == np.__version__


def test_metrics_have_a_row_for_each_seed_and_step(tmp_path):
    runs.save_metrics(tmp_path / "metrics.csv", {"loss": np.float32([[4, 0.1], [2, 1]])}, seeds=(7, 3))
    table = pd.read_csv(tmp_path / "metrics.csv").to_dict("list")
    assert table == {"seed": [7, 7, 3, 3], "step": [0, 1, 0, 1], "loss": [4, 0.1, 2, 1]}


def test_loading_weights_does_not_import_the_training_libraries():
    code = "import sys, vivjax.training.runs; assert not {'optax', 'orbax'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
