"""The bookkeeping round the programs, which small scripts stand in for."""

import sys

import filelock
import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.cli import main
from vivjax.errors import InputError
from vivjax.simulate.openfast.deck import load_deck
from vivjax.simulate.openfast.inputs import InputFile

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are scripts")

FILES = {
    "turbine.fst": '1 CompElast; 1 CompInflow; 2 CompAero; 0 CompServo; 0.025 DT; "parts/ed.dat" EDFile; '
    '"inflow.dat" InflowFile; "aero.dat" AeroFile; 0 TMax; 0 DT_Out; 0 TStart; 1 OutFileFmt; 0 Linearize; 0 WrVTK; '
    "0 ChkptTime",
    "parts/ed.dat": "2 NumBl; 1 BlPitch(1); 3 BlPitch(2); 12 RotSpeed - not GenDOF; True GenDOF; 0 OoPDefl; 0 IPDefl; "
    "0 TTDspFA; 0 TTDspSS; 5 Azimuth; 0 AzimB1Up; 40 TipRad; 80 TowerHt; 0 TowerBsHt; 2 Twr2Shft; -4 OverHang; "
    '0 ShftTilt; 10 TwrNodes; 0 NTwGages; 0, 0 TwrGagNd; "blade.dat" BldFile1; OutList; "Azimuth"; END',
    "parts/blade.dat": "1 AdjBlMs",
    "inflow.dat": '1 WindType; "old.bts" FileName_BTS; 0 NWindVel; 0 WindVxiList; 0 WindVyiList; 0 WindVziList; '
    "OutList; END",
    "aero.dat": "1 Wake_Mod; 2 DBEMT_Mod; 3 UA_Mod; 1 TwrPotent",
}
TURBSIM = "import shutil\nshutil.copy('wind.inp', 'wind.bts')"
OPENFAST = """
import math, os, pathlib, re, struct, sys
if sys.argv[1] == "-v":
    sys.exit(print("OpenFAST-v4.1.0"))
run = pathlib.Path(sys.argv[1])
modules = sorted(run.parent.glob(run.stem + "_*.dat"))
text = "".join(path.read_text() for path in [run, pathlib.Path("wind.bts"), *modules])
end, rpm, wind = (float(re.search(rf"(\\S+) +{key}(?! in)", text)[1]) for key in ("TMax", "RotSpeed", "URef"))
with open(os.environ["CALLS"], "a") as calls:
    print(run.stem, wind, file=calls)
fault = os.environ.get("FAULT") if wind == 7 and run.stem == "standstill" else None
if fault in ("abort", "stop"):
    print("Tower strike")
    sys.exit(fault == "abort")
names = ["Time", *re.findall(r'^"(\\w+)"$', text, re.MULTILINE)]
steps = round(end / 0.025 / (2 if fault == "early" else 1)) + 1
level = math.nan if fault == "diverge" else 1 + rpm
values = [
    {"RotSpeed": rpm, "Wind1VelX": wind}.get(name, level * column * math.sin(0.1 * step))
    for step in range(steps) for column, name in enumerate(names[1:], 1)
]
labels = "".join(label.ljust(10) for label in names + ["(-)"] * len(names)).encode()
head = struct.pack("<hiiddi", 3, len(names) - 1, steps, 0, 0.025, 0)
run.with_suffix(".outb").write_bytes(head + labels + struct.pack(f"<{len(values)}d", *values))
"""


@pytest.fixture
def deck(tmp_path, monkeypatch):
    folder = tmp_path / "my deck"
    (folder / "parts").mkdir(parents=True)
    for name, lines in FILES.items():
        (folder / name).write_text("title\n9 TMax in free text\n" + lines.replace("; ", "\n") + "\n")
    (tmp_path / "bin").mkdir()
    for name, script in (("openfast", OPENFAST), ("turbsim", TURBSIM)):
        (tmp_path / "bin" / name).write_text(f"#!{sys.executable} -S\n{script}")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    return folder


def simulate(deck, **options):
    usual = {"wind_m_s": [7, 8.5], "duration_s": 4, "transient_s": 3, "references": False, "jobs": 2}
    return vivjax.simulate_openfast(deck, deck.parent / "out", **usual | options)


def test_records_and_pairs_hold_the_runs_and_the_deck_is_untouched(deck):
    before = {path: path.read_bytes() for path in deck.rglob("*.*")}
    result, out = simulate(deck, rpm=[9, 11]), deck.parent / "out"
    assert {path: path.read_bytes() for path in deck.rglob("*.*")} == before
    assert list(result.cases.source) == ["wind07_1.parquet", "wind08.5_1.parquet"]
    assert list(pd.read_csv(out / "pairs/cases.csv").rpm_mean) == [9, 11]
    site = vivjax.load_site(out / "site.toml")
    assert site.blades == 2 and [channel.height_m for channel in site.channels[::3]] == [12, 44, 80]
    unit = np.sin(4 * (3 + np.arange(80) / 20))[:, None] * np.arange(1, 10)
    record = vivjax.open_record(out / "wind07_1.parquet", site=site)
    np.testing.assert_allclose(record.read(), 10 * unit, atol=0.02)  # Noise, filter ripple and 16 bits, of 90.
    with np.load(out / "pairs/pair_000.npz") as pair:
        for run, level in (("rotating", 10), ("standstill", 1)):
            np.testing.assert_allclose(pair[run] * pair["scale"], level * unit[::2].reshape(40, 3, 3), atol=0.02)
    assert not (out / "scratch").exists()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("abort", "Tower strike"), ("stop", "wrote no standstill.outb"), ("early", "early"), ("diverge", "diverged")],
)
def test_a_failure_stops_no_other_case_and_only_it_is_repeated(deck, monkeypatch, fault, cause):
    monkeypatch.setenv("FAULT", fault)
    result = simulate(deck)
    assert list(result.failures) == ["wind07_1"] and list(result.cases.wind) == [8.5]
    assert cause in result.summary() and cause in (deck.parent / "out/report.html").read_text()
    if fault == "abort":
        monkeypatch.delenv("FAULT")
        (deck.parent / "calls").unlink()
        assert "2 of 2 cases of 4 s are finished (1 from before)" in simulate(deck).summary()
        assert (deck.parent / "calls").read_text() == "rotating 7.0\nstandstill 7.0\n"


def test_a_case_with_a_file_missing_is_run_again_to_the_same_result(deck):
    simulate(deck, wind_m_s=7)
    record = deck.parent / "out/wind07_1.parquet"
    first = record.read_bytes()
    record.unlink()
    assert "from before" not in simulate(deck, wind_m_s=7).summary()
    assert record.read_bytes() == first


def test_a_folder_takes_one_campaign_and_one_process(deck):
    simulate(deck, pairs=False)
    with pytest.raises(InputError, match=r"settings\.json: .* another seeds\."):
        simulate(deck, pairs=False, seeds=2)
    with filelock.FileLock(deck.parent / "out/.lock"), pytest.raises(InputError, match="another run is writing"):
        simulate(deck, pairs=False)
    (deck / "parts/blade.dat").write_text("heavier")
    with pytest.raises(InputError, match=r"another deck\."):
        simulate(deck, pairs=False)
    with pytest.raises(InputError, match="holds other files"):
        vivjax.simulate_openfast(deck, deck, references=False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"wind_m_s": [7, 7]}, "repeats a speed"),
        ({"wind_m_s": [np.nan]}, "--wind is nan"),
        ({"rpm": [1, 2, 3]}, "--rpm has 3 values"),
        ({"seeds": 0}, "--seeds is 0"),
        ({"jobs": 0}, "--jobs is 0"),
        ({"fs": 50}, "DT is too long"),
        ({"heights_m": [81]}, "from 0 to 80 m"),
        ({"references": True}, "three ElastoDyn blades"),
        ({"controller": "libdiscon.so"}, "calls no controller"),
        ({"turbsim_input": "absent.inp"}, "absent.inp: No such file"),
        ({"openfast": "absent"}, "absent: no such program.*conda-forge openfast"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(deck, options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(deck, **options)
    assert not (deck.parent / "out").exists()


def test_the_command_names_what_is_missing(deck, capsys, monkeypatch):
    def message(path):
        assert main(["simulate", "openfast", str(path), "--out", str(deck.parent / "out"), "--no-references"]) == 2
        return capsys.readouterr().err

    assert "no .fst file" in message(deck.parent)
    (deck / "aero.dat").write_text("older\nformat\n1 WakeMod\n")
    assert "aero.dat: no line sets Wake_Mod" in message(deck)
    monkeypatch.setenv("PATH", str(deck))
    assert "openfast is not on PATH" in message(deck)


def test_a_missing_controller_is_named_and_a_link_to_one_is_followed(deck):
    fst, servo, library = deck / "turbine.fst", deck / "servo.dat", deck.parent / "real.so"
    fst.write_text(fst.read_text().replace("0 CompServo", '1 CompServo\n"servo.dat" ServoFile'))
    servo.write_text('title\n\n5 PCMode\n"link.so" DLL_FileName\n"DISCON.IN" DLL_InFile\n')
    with pytest.raises(InputError, match=r"link\.so: the controller library is missing.*--fixed-speed"):
        load_deck(deck).controller(None)
    library.touch()
    (deck / "link.so").symlink_to(library)
    assert load_deck(deck).controller(None) == library.resolve()


def test_an_edited_copy_differs_only_in_its_values_and_still_finds_its_files(deck, tmp_path):
    original = InputFile.read(deck / "parts/ed.dat")
    original.movable().with_values({"GenDOF": False, "TwrGagNd": [3, 4, 5]}).write(tmp_path / "copy.dat")
    copy = InputFile.read(tmp_path / "copy.dat")
    assert (copy.words("GenDOF"), copy.words("twrgagnd")) == (["False"], ["3", "4", "5"])
    assert copy.file("BldFile(1)").samefile(deck / "parts/blade.dat") and " " not in copy.words("BldFile(1)")[0]
    assert sum(old != new for old, new in zip(original.lines, copy.lines, strict=True)) == 3
