import tomllib
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from vivjax.errors import InputError
from vivjax.simulate import StructureSpec, draw_structure, simulate_tower, write_simulations


def test_the_files_hold_the_records_and_their_truth(tmp_path):
    towers = simulate_tower(tmp_path, count=2, duration_s=30, fs=30, heights_m=[10, 62.5], rotor="turning")
    record, tower = pd.read_csv(tmp_path / "record_0001.csv"), towers[1]
    assert list(record) == ["time", "x_10m", "y_10m", "x_62.5m", "y_62.5m", "rpm"]
    np.testing.assert_allclose(record, np.column_stack([np.arange(900) / 30, tower.samples, tower.rpm]), rtol=1e-8)
    truth = pd.read_csv(tmp_path / "truth.csv").query("source == 'record_0001.csv'")
    assert tuple(truth.group) == tower.groups
    np.testing.assert_allclose(truth[["frequency_hz", "damping_ratio"]].T, [tower.frequency_hz, tower.damping_ratio])
    np.testing.assert_allclose(truth[[f"shape_re_{name}" for name in tower.channels]], tower.shapes.real)
    site = tomllib.loads((tmp_path / "site.toml").read_text())
    assert site["band_hz"] == [0.1, 4] and site["rotor"]["column"] == "rpm"
    assert site["channels"]["y_62.5m"] == {"height_m": 62.5, "direction": "y"}


def test_a_structure_has_no_rotor_and_cannot_share_a_site_with_another(tmp_path):
    rng, spec = np.random.default_rng(0), StructureSpec(channels=3, modes=2, samples=512, complex_probability=1.0)
    structure = draw_structure(rng, spec)
    (path,) = write_simulations([structure], tmp_path)
    assert list(pd.read_csv(path)) == ["time", "ch1", "ch2", "ch3"]
    assert "rotor" not in tomllib.loads((tmp_path / "site.toml").read_text())
    np.testing.assert_allclose(pd.read_csv(tmp_path / "truth.csv").filter(like="shape_im"), structure.shapes.imag)
    with pytest.raises(InputError, match="folder of its own"):
        write_simulations([structure, draw_structure(rng, spec)], tmp_path)


def test_a_record_depends_on_the_seed_and_its_number_alone():
    few, many = simulate_tower(count=2, duration_s=30), simulate_tower(count=10**6, duration_s=30)
    np.testing.assert_array_equal(few[-1].samples, many[1:3][0].samples)
    assert len(list(few)) == 2
    assert len({few[0].yaw_deg, few[1].yaw_deg, simulate_tower(seed=1, duration_s=30)[0].yaw_deg}) == 3


def test_memory_does_not_grow_with_the_count(tmp_path):
    tracemalloc.start()
    towers = simulate_tower(tmp_path, count=40, duration_s=30, nuisance=0.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * towers[0].samples.nbytes


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path):
    (tmp_path / "notes.csv").write_text("mine")
    simulate_tower(tmp_path, count=3, duration_s=30)
    simulate_tower(tmp_path, count=1, duration_s=30)
    assert {path.name for path in tmp_path.iterdir()} == {"notes.csv", "record_0000.csv", "site.toml", "truth.csv"}
    with pytest.raises(InputError, match="cannot write"):
        simulate_tower(tmp_path / "notes.csv", duration_s=30)


@pytest.mark.parametrize("name", ["site.toml", "truth.csv", "record_0007.csv"])
def test_a_users_file_of_the_same_name_is_kept(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        simulate_tower(tmp_path, duration_s=30)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("count", 0), ("count", 1.5), ("seed", -1), ("blades", 0), ("fs", 0.5), ("fs", np.nan), ("scale", 0)],
        *[("duration_s", 1), ("duration_s", 1e12), ("axes", "q"), ("rotor", "on"), ("high_modes", "all")],
        *[("heights_m", []), ("heights_m", [0]), ("heights_m", [5, 5]), ("heights_m", [-1, 9]), ("heights_m", 5)],
        *[("high_snr_db", (9, 3)), ("nuisance", 2)],
    ],
)
def test_bad_arguments_are_named_before_anything_is_written(tmp_path, name, value):
    with pytest.raises(InputError, match=f"{name} = "):
        simulate_tower(tmp_path / "out", **{name: value})
    assert not (tmp_path / "out").exists()
