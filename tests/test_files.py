import csv
import io
import os

import pandas as pd
import pytest

import vivjax
from vivjax import files
from vivjax.errors import InputError
from vivjax.training.runs import start_run


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", "a\r=1", "a\n=1", 'a",=1'])
def test_no_cell_or_label_begins_like_a_formula(text):
    table = pd.DataFrame({"source": [text], "notes": [text], text: [-1.5]})
    header, row = csv.reader(io.StringIO(files.table_bytes(table).decode(), newline=""))
    assert not any(cell[0] in "=+-@\t\r" for cell in [*header, *row[:2]])
    assert row[2] == "-1.5"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_not_overwritten_under_another_name(tmp_path, link):
    files.claim_folder(tmp_path, "one", ["table.csv"])
    (tmp_path / "table.csv").write_text("data")
    link(tmp_path / "table.csv", tmp_path / "input.csv")
    with pytest.raises(InputError, match="is an input"):
        files.check_folder(tmp_path, "one", ["table.csv"], [tmp_path / "input.csv"])


def test_a_command_replaces_only_its_own_files(tmp_path):
    files.claim_folder(tmp_path, "one", ["a", "b"])
    for name in "abc":
        (tmp_path / name).touch()
    files.check_folder(tmp_path, "one", ["a", "b"])
    with pytest.raises(InputError, match="written by `vivjax one`"):
        files.check_folder(tmp_path, "two", ["a"])
    files.remove_files(tmp_path, "one", ["b", "c"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c", files.MANIFEST]
    (tmp_path / "b").write_text("the user's")
    for name in "bc":
        with pytest.raises(InputError, match="is not from `vivjax one`"):
            files.check_folder(tmp_path, "one", [name])


def test_files_written_together_all_stay_as_they_were_if_one_fails(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="Free some space"), files.writing_together(tmp_path, "ab") as write:
        write("a", b"new")
        raise OSError(28, "No space left on device")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}


def test_simulations_and_runs_leave_a_users_file_of_the_same_name(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html is not from"):
        vivjax.simulate_tower(tmp_path)
    with pytest.raises(InputError, match=r"report\.html is not from"):
        start_run(tmp_path, {})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
