"""Folders of records: joining, reruns, crashes and workers. Each must end in the tables of one plain run."""

import contextlib
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import vivjax
from vivjax import files
from vivjax.cli import main
from vivjax.errors import InputError
from vivjax.jobs import analysis, results, store

START = pd.Timestamp("2026-03-01", tz="UTC")
TABLES = ("modes.csv", "candidates.csv", "windows.csv")
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def hour(towers):
    """Six windows with dates, as one frame."""
    frame = pd.concat(map(pd.read_csv, sorted(towers.glob("record_*.csv"))), ignore_index=True)
    return frame.assign(time=START + pd.to_timedelta(50 * frame.index, "ms"))


@pytest.fixture(scope="module")
def site(towers):
    return vivjax.load_site(towers / "site.toml")


@pytest.fixture(scope="module")
def whole(hour, site):
    return vivjax.identify(hour, site=site)


@pytest.fixture(autouse=True)
def quick_reports(monkeypatch, request):
    """Drawing costs more than analysing these few windows does."""
    if "report" not in request.node.name:
        monkeypatch.setattr("vivjax.jobs.identify._report", lambda *_: "<!doctype html><title>Modes color: #1c2330")


@pytest.fixture
def analysed(monkeypatch):
    """The start of each window that is analysed in this process."""
    starts, call = [], analysis.Analysis.__call__

    def counting(self, batch):
        starts.extend(each.window.start for each in batch if each.window.status == "ok")
        return call(self, batch)

    monkeypatch.setattr(analysis.Analysis, "__call__", counting)
    return starts


def split(frame, folder, seconds, first=0, extra=0):
    folder.mkdir(parents=True, exist_ok=True)
    for index, row in enumerate(range(0, len(frame), 20 * seconds), first):
        frame[row : row + 20 * seconds + extra].to_parquet(folder / f"log_{index}.parquet", index=False)
    return folder


def tables(out):
    return [(Path(out) / name).read_bytes() for name in TABLES]


def assert_same_modes(result, expected):
    pd.testing.assert_frame_equal(result.modes.drop(columns="source"), expected.modes.drop(columns="source"))


@pytest.mark.parametrize(("seconds", "extra"), [(60, 0), (60, 1), (420, 100), (900, 0)])
def test_consecutive_files_give_the_modes_of_one_long_file(hour, site, whole, tmp_path, seconds, extra):
    result = vivjax.identify(split(hour, tmp_path, seconds, extra=extra), site=site)
    assert_same_modes(result, whole)
    assert [Path(each).stem for each in result.windows.source] == [f"log_{600 * k // seconds}" for k in range(6)]
    assert result.windows.notes[1].startswith("joined from")


@pytest.mark.parametrize("method", ["ssi-cov", "ssi-data", "fdd"])
def test_the_command_runs_a_classical_method_and_track_takes_its_tables(hour, towers, tmp_path, method):
    data = split(pd.concat([hour[:12_000]] * 5, ignore_index=True).assign(time=hour.time), tmp_path / "data", 600)
    options = ["--site", str(towers / "site.toml"), "--method", method, "--out", str(tmp_path / "found")]
    assert main(["identify", str(data), *options]) == 0
    result = vivjax.track(tmp_path / "found")
    truth = pd.read_csv(towers / "truth.csv").query("source == 'record_0000.csv'")
    assert list(result.overview["median (Hz)"]) == pytest.approx(list(truth.frequency_hz), rel=0.01)
    assert result.tracks.track.notna().all() and result.tracks.frequency_std_hz.isna().all()


def test_channel_order_may_change_between_files(hour, tmp_path):
    split(hour[:12_000], tmp_path, 300)
    hour[6000:12_000].iloc[:, ::-1].to_parquet(tmp_path / "log_1.parquet", index=False)
    assert_same_modes(*(vivjax.identify(each, band_hz=(0.1, 4)) for each in (tmp_path, hour[:12_000])))


def test_files_that_overlap_with_other_values_are_not_spliced(hour, site, tmp_path):
    split(hour[:12_000], tmp_path, 300)
    late = hour[5800:12_000]
    late.assign(x_78m=-late.x_78m).to_parquet(tmp_path / "log_1.parquet", index=False)
    assert list(vivjax.identify(tmp_path, site=site).windows.status) == [
        "200 time stamps repeated with different values"
    ]


def test_a_rerun_analyses_only_new_and_changed_files(hour, site, tmp_path, analysed):
    data, out = split(hour[:30_000], tmp_path / "data", 300), tmp_path / "data" / "out"
    first = vivjax.identify(data, out, site=site)
    assert first.windows.status[2].startswith("not analysed: the last 300 s")
    split(hour[30_000:], data, 300, first=5)
    hour[:6000].assign(x_0m=2 * hour.x_0m).to_parquet(data / "log_0.parquet", index=False)
    analysed.clear()
    assert vivjax.identify(data, out, site=site).reused == 1
    assert [start[14:16] for start in analysed] == ["00", "20", "30", "40", "50"]
    analysed.clear()
    assert vivjax.identify(data, out, site=site).reused == 6 and not analysed
    vivjax.identify(data, tmp_path / "fresh", site=site)
    assert tables(out) == tables(tmp_path / "fresh")
    with contextlib.closing(sqlite3.connect(out / store.STORE)) as database:
        assert database.execute("SELECT sum(windows) FROM units").fetchone() == (6,)


def test_other_settings_never_mix_and_lose_nothing(hour, site, tmp_path, analysed):
    data, out = split(hour[:24_000], tmp_path / "data", 600), tmp_path / "out"
    vivjax.identify(data, out, site=site)
    before = tables(out)
    other = vivjax.identify(data, out, site=site, method="network")
    assert other.reused == 0 and "settings changed (method)" in other.summary()
    assert pd.read_csv(out / "modes.csv").frequency_std_hz.isna().all()
    with pytest.raises(InputError, match=r"other settings \(method\)"):
        vivjax.identify(data, out, site=site, append=True)
    assert vivjax.identify(data, out, site=site).reused == 2 and tables(out) == before


def test_a_growing_scada_file_redoes_only_the_windows_that_it_changes(hour, tmp_path, analysed):
    data = split(hour[:36_000].drop(columns="rpm"), tmp_path / "data", 600)
    scada = pd.DataFrame({"time": pd.date_range(START, periods=181, freq="10s"), "rpm": 0.0, "yaw": 30.0})
    options = {"band_hz": (0.1, 4), "seek_rotor": False}
    vivjax.identify(data, tmp_path / "out", scada=scada[:130], **options)
    analysed.clear()
    result = vivjax.identify(data, tmp_path / "out", scada=scada, **options)
    assert analysed == ["2026-03-01T00:20:00Z"]
    assert set(result.windows.yaw_deg) == set(pd.read_csv(tmp_path / "out/modes.csv").yaw_deg) == {30}


@pytest.mark.parametrize("seconds", [200, 600, 900])
def test_append_keeps_the_rows_of_deleted_and_moved_files_once(hour, site, whole, tmp_path, seconds):
    data, out = split(hour[:36_000], tmp_path / "data", seconds), tmp_path / "out"
    vivjax.identify(data, out, site=site)
    moved = data / f"log_{1800 // seconds - 1}.parquet"
    moved.rename(data / "moved.parquet")
    (data / "log_0.parquet").unlink()
    split(hour[36_000:], data, seconds, first=100)
    result = vivjax.identify(data, out, site=site, append=True)
    assert_same_modes(result, whole)
    assert "--append would keep" in vivjax.identify(data / "log_100.parquet", out, site=site).summary()


def test_folders_give_records_only_and_bad_ones_are_listed_in_the_report(towers, tmp_path, capsys):
    data = shutil.copytree(towers, tmp_path / "data", ignore=shutil.ignore_patterns("record_000[2-9].csv"))
    (data / "deep").mkdir()
    (data / "deep/<b>broken.parquet").write_text("not Parquet")
    (data / "deep/up").symlink_to(data)
    (data / "photo.jpg").touch()
    arguments = ["identify", str(data), "--site", str(data / "site.toml"), "--out", str(data / "out"), "--progress"]
    for _ in range(2):  # The second run finds the first one's results in the folder.
        assert main(arguments) == 2
        windows, printed = pd.read_csv(data / "out/windows.csv"), capsys.readouterr()
        assert [Path(each).name for each in windows.source] == [
            "<b>broken.parquet",
            "record_0000.csv",
            "record_0001.csv",
        ]
        assert "damaged" in windows.status[0] and "Passed over 1 file" in printed.out and "opening" in printed.err
        page = (data / "out/report.html").read_text()
        assert "&lt;b&gt;broken" in page and "<b>" not in page and page.count("<img") == 5


def test_an_error_of_ours_costs_only_its_own_file(hour, site, tmp_path, monkeypatch):
    data, call = split(hour[:36_000], tmp_path / "data", 600), analysis.Analysis.__call__
    with monkeypatch.context() as patch:
        patch.setattr(
            analysis.Analysis,
            "__call__",
            lambda self, batch: 1 / 0 if any("log_1" in each.window.source for each in batch) else call(self, batch),
        )
        result = vivjax.identify(data, tmp_path / "out", site=site)
    assert [status[:2] for status in result.windows.status] == ["ok", "re", "ok"]
    assert "ZeroDivisionError" in result.refused[0]
    again = vivjax.identify(data, tmp_path / "out", site=site)
    assert again.reused == 2 and not again.refused


def test_tables_in_parts_are_whole_while_the_returned_ones_and_the_report_are_thinned(
    hour, site, whole, tmp_path, monkeypatch
):
    monkeypatch.setattr(results, "PART_WINDOWS", 3)
    result = vivjax.identify(hour, tmp_path, site=site, most_windows=3)
    assert list(result.windows.window_start) == list(whole.windows.window_start[::2])
    assert result.facts() == whole.facts() and "one window in 2" in (tmp_path / "report.html").read_text()
    assert tables(tmp_path) == [files.table_bytes(each) for each in (whole.modes, whole.candidates, whole.windows)]


def test_a_second_run_on_a_folder_is_refused_and_harms_nothing(hour, site, tmp_path):
    data, out = split(hour[:12_000], tmp_path / "data", 600), tmp_path / "out"
    for _ in range(2):  # A new folder, then one with results.
        with files.locked(out, "identify"), pytest.raises(InputError, match="another `vivjax identify`"):
            vivjax.identify(data, out, site=site)
        assert len(vivjax.identify(data, out, site=site).modes) == 4


@pytest.mark.parametrize("limit", [0, 5_000, 25_000, 50_000], ids="{} bytes".format)
def test_a_full_disk_gets_a_message_and_the_run_resumes(hour, site, tmp_path, monkeypatch, limit):
    """The limit on a file's size stands in for the disk. Each of them stops the run at another write."""
    resource = pytest.importorskip("resource")
    data, out, limits = split(hour, tmp_path / "data", 600), tmp_path / "out", resource.getrlimit(resource.RLIMIT_FSIZE)
    expected = vivjax.identify(data, site=site)
    monkeypatch.setattr("vivjax.jobs.identify._report", lambda *_: "<!doctype html><title>Modes color: #1c2330" * 2000)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        with pytest.raises(InputError, match="same command again"):
            vivjax.identify(data, out, site=site)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not (out / "modes.csv").exists()
    vivjax.identify(data, out, site=site)
    assert tables(out) == [files.table_bytes(each) for each in (expected.modes, expected.candidates, expected.windows)]
    assert not list(out.glob(".*.partial"))


@pytest.fixture(scope="module")
def archive(hour, site, tmp_path_factory):
    """Whole files, short files and a bad one, with the tables of a plain run."""
    data = tmp_path_factory.mktemp("archive")
    for day in range(4):
        split(hour.assign(time=hour.time + pd.Timedelta(days=day)), data / f"day_{day}", 600 if day else 400)
    (data / "day_1/empty.csv").touch()
    result = vivjax.identify(data, site=site)
    return data, [files.table_bytes(each) for each in (result.modes, result.candidates, result.windows)]


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


KILLED_MIDWAY = """
import os, signal, sys, psutil
from vivjax.cli import main
from vivjax.jobs.store import Store

def add_unit(self, *arguments, add=Store.add_unit):
    add(self, *arguments)
    if len(self.known) == 10:
        self.save()
    if len(self.known) == 12:
        print(*(child.pid for child in psutil.Process().children()), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

Store.add_unit = add_unit
main(sys.argv[1:])
"""
WORKER_KILLED_MIDWAY = """
from vivjax.jobs import workers

def unpacked(work, unpack=workers._unpacked, taken=[]):
    def job(items):
        taken.extend(items)
        if len(taken) > 8:
            die_once()
        return unpack(work)(items)
    return job

workers._unpacked = unpacked
"""


def test_kill_9_loses_no_row_and_leaves_no_worker(archive, towers, site, tmp_path):
    (data, expected), out = archive, tmp_path / "out"
    command = [sys.executable, "-c", KILLED_MIDWAY, "identify", data, "--site", towers / "site.toml", "--out", out]
    with subprocess.Popen([*command, "--jobs", "2"], cwd=ROOT, stdout=subprocess.PIPE) as run:
        children = list(map(int, run.stdout.readline().split()))
    assert run.returncode == -signal.SIGKILL and len(children) >= 2 and not (out / "modes.csv").exists()
    wait_for(lambda: not any(map(is_running, children)))
    (out / ".modes.csv.1.partial").write_text("half")
    assert 0 < vivjax.identify(data, out, site=site).reused < 24
    assert tables(out) == expected and not list(out.glob(".*.partial"))


def test_a_cluster_that_loses_a_worker_gives_the_same_tables(archive, site, tmp_path, dask_cluster):
    data, expected = archive
    dask_cluster.prepare(WORKER_KILLED_MIDWAY)
    vivjax.identify(data, tmp_path, site=site, scheduler=dask_cluster.address)
    assert dask_cluster.killed() == 1 and tables(tmp_path) == expected
