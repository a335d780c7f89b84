"""Planning windows over files, and listing them. No record is read."""

import numpy as np
import pytest

from vivjax.errors import InputError
from vivjax.jobs.joining import File, Scan, plan
from vivjax.jobs.listing import list_records


def scanned(name, start_s, length_s=60, fs=20.0, kind=""):
    return File(name, f"/{name}"), Scan(1.7e9 + start_s, True, fs, round(length_s * fs), kind, "")


def groups(files, window_s=120):
    return [[file.name for file, _ in unit.files] for unit in plan(files, window_s)]


@pytest.mark.parametrize("seed", range(20))
def test_units_tile_the_series_and_a_new_file_changes_only_its_end(seed):
    rng = np.random.default_rng(seed)
    lengths = 7 * rng.integers(1, 200, 12) + 0.5  # Never a whole number of windows.
    starts = np.cumsum([0, *lengths])
    files = [scanned(f"f{index}", starts[index], length) for index, length in enumerate(lengths)]
    units = plan(files, 600)
    spans = np.array([unit.span_s for unit in units]) - 1.7e9
    np.testing.assert_allclose([0, *spans[:, 1]], [*spans[:, 0], starts[-1]], atol=1e-5)
    np.testing.assert_allclose(np.round(spans[:, 0], 4) % 600, 0)
    for unit, (begin, end) in zip(units, spans, strict=True):
        inside = np.flatnonzero((starts[1:] > begin + 0.01) & (starts[:-1] < end - 0.01))
        assert list(unit.files) == [files[index] for index in inside]
    keys = {unit.key for unit in units}
    assert keys == {unit.key for unit in plan([files[index] for index in rng.permutation(12)], 600)}
    assert keys >= {unit.key for unit in plan(files[:-1], 600)[:-1]}


@pytest.mark.parametrize(
    ("second", "joined"),
    [
        ({"start_s": 60}, True),
        ({"start_s": 60.1}, True),
        ({"start_s": 57, "length_s": 63}, True),
        ({"start_s": 62}, False),
        ({"start_s": 30}, False),
        ({"start_s": 60, "fs": 20.1}, False),
        ({"start_s": 60, "kind": "other channels"}, False),
        ({"start_s": 60, "length_s": 120}, False),
    ],
    ids=str,
)
def test_only_files_that_continue_each_other_are_joined(second, joined):
    assert (groups([scanned("a", 0), scanned("b", **second)])[0] == ["a", "b"]) == joined


@pytest.mark.parametrize("pattern", ["T{0}/{1}.csv", "{1}_T{0}.csv"])
def test_structures_measured_at_the_same_time_are_not_mixed(pattern):
    absent = (22, 2), (23, 1)  # So that all that continues one file of T22 is one of T23.
    taken = [(turbine, index) for turbine in (22, 23) for index in range(8) if (turbine, index) not in absent]
    found = groups([scanned(pattern.format(*each), 60 * each[1]) for each in taken])
    assert all(len({"T22" in name for name in names}) == 1 for names in found)
    assert sum(len(names) == 2 for names in found) == 6


def test_a_clock_that_steps_back_spoils_only_the_files_that_it_doubles():
    starts = [0, 60, 120, 180, 180, 240, 300, 360]
    found = groups([scanned(str(index), start) for index, start in enumerate(starts)])
    assert found == [["0", "1"], ["2"], ["3"], ["4"], ["5", "6"], ["7"]]


def test_folders_and_patterns_list_each_record_once_in_natural_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        "a/r10.csv",
        "a/r9.CSV",
        "a/b/r1.tdms",
        "a/.git/x.csv",
        "a/~$r.xlsx",
        "a/scada.csv",
        "a/day.001",
        "[a].csv",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/modes.csv").write_text("source,window_start,frequency_hz\n")
    assert list_records(["a", "./a/r10.csv"], ["a/scada.csv"]) == (["a/b/r1.tdms", "a/r9.CSV", "a/r10.csv"], 2)
    assert list_records(["a/**/r1*", "a/day.*", "[a].csv"])[0] == ["a/b/r1.tdms", "a/r10.csv", "a/day.001", "[a].csv"]
    for nothing in "a/*.npy", "a/modes.*":
        with pytest.raises(InputError, match="Check the path"):
            list_records([nothing])
