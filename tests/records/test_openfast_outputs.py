import struct
import sys

import numpy as np
import pytest

from vivjax.errors import InputError
from vivjax.records import open_record

NAMES = ["Time", "YawBrTAxp", "TipALxb1", "TTDspFA", "RotSpeed", "GenSpeed", "RootMxb1"]
UNITS = ["(s)", "(m/s^2)", "(m/sec^2)", "(m)", "(rpm)", "(rpm)", "(kN·m)"]
VALUES = np.column_stack([5 + np.arange(40) / 20, np.random.default_rng(0).normal(10, 1, (40, 6)).round(3)])


def text(names=NAMES, units=UNITS):
    rows = ["\t".join(f"{value:10.4E}" for value in row[: len(names)]) for row in VALUES]
    return "\r\n".join(["", "From FAST", "", "\t".join(names), "\t".join(units), *rows, ""]).encode("latin-1")


def binary():
    labels = "".join(label.ljust(10) for label in NAMES + UNITS).encode("latin-1")
    return struct.pack("<hiiddi", 3, 6, 40, 5.0, 0.05, 0) + labels + VALUES[:, 1:].tobytes()


def opened(path, content, **options):
    path.write_bytes(content)
    return open_record(path, **options)


@pytest.mark.parametrize(("name", "content"), [("run.out", text), ("run.OUTB", binary)])
def test_standing_accelerations_are_the_channels_and_rotspeed_the_rotor(tmp_path, name, content):
    record = opened(tmp_path / name, content())
    assert [channel.name for channel in record.channels] == ["YawBrTAxp"]
    assert (record.fs, record.start, record.quantity) == (20, 5, "acceleration")
    assert record.ignored == ("TipALxb1", "TTDspFA", "GenSpeed", "RootMxb1")
    np.testing.assert_allclose(record.read()[:, 0], VALUES[:, 1])
    np.testing.assert_allclose(record.stretch().rpm, VALUES[:, 4])


def test_variable_chooses_other_channels(tmp_path):
    assert opened(tmp_path / "run.out", text(), variable="ttdspfa").quantity == "displacement"
    with pytest.raises(InputError, match=r"run\.out: it has no channel 'Sway'.*TTDspFA"):
        open_record(tmp_path / "run.out", variable="TTDspFA, Sway")


def test_a_killed_run_loses_its_last_row_and_an_overflow_its_cell(tmp_path):
    content = text()[:-30].replace(f"{VALUES[3, 1]:10.4E}".encode(), b"*" * 10)
    samples = opened(tmp_path / "run.out", content).read()
    assert len(samples) == 39
    assert list(np.flatnonzero(np.isnan(samples))) == [3]


def test_another_programs_out_file_is_plain_text(tmp_path):
    assert opened(tmp_path / "log.out", b"time,a\n0,1\n0.5,3\n1,2\n").fs == 2


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.outb", binary()[:500], "cut short"),
        ("run.outb", binary()[:-8], "damaged"),
        ("run.outb", text(), "no binary output"),
        ("run.outb", b"", "no binary output"),
        ("run.out", text(["Time", "GenPwr"], ["(s)", "(kW)"]), "no acceleration channel"),
        ("run.out", text(NAMES, UNITS[:3]), "7 names but 3 units"),
    ],
    ids=range(6),
)
def test_bad_files_are_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        opened(tmp_path / name, content)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openfast_io.FAST_output_reader", None)
    with pytest.raises(InputError, match=r'run\.outb: .*pip install "\.\[openfast\]"'):
        opened(tmp_path / "run.outb", binary())


@pytest.mark.parametrize(("stem", "count", "fs"), [("openfast/sample", 12, 30), ("data/openfast_files/AOC_WSt", 2, 20)])
def test_real_text_and_binary_agree(shared, stem, count, fs):
    written, packed = (open_record(shared / f"{stem}.{suffix}") for suffix in ("out", "outb"))
    assert written.channels == packed.channels and len(packed.channels) == count
    assert written.fs == packed.fs == fs
    ours, theirs = (np.column_stack([record.read(), record.stretch().rpm]) for record in (written, packed))
    # The text has four digits, and a compressed file 16 bits over each channel's range, or over 1e-4 or so at least.
    assert (np.abs(ours - theirs) <= 5.1e-4 * np.abs(theirs) + np.ptp(theirs, axis=0) / 65535 + 1e-8).all()


def test_real_compressed_files(shared):
    old = open_record(shared / "data/openfast_files/Test1.outb")
    assert {"NcIMUTAxs", "NcIMUTAys", "NcIMUTAzs"} <= {channel.name for channel in old.channels}
    assert (old.fs, old.sample_count) == (pytest.approx(10), 6001)
    assert old.stretch().rpm.mean() == pytest.approx(9.3, abs=0.05)
    new = open_record(shared / "data/file_layouts/FASTOutBin_ID4.outb")
    assert (new.fs, new.sample_count, new.quantity) == (10, 11, "acceleration")
