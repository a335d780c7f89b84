"""`python -m experiments.benchmark`: that its rows can run, and that its arithmetic is right. Nothing here is timed."""

import inspect
from importlib import import_module
from pathlib import Path

import pytest

from benchmarks.timing import measure, peers
from benchmarks.timing.cases import WARM, Plan, cases, identify_name
from benchmarks.timing.device import agreement
from benchmarks.timing.main import main
from benchmarks.timing.measure import Timing
from vivjax.cli import _parser

PLAN = Plan(Path("scratch"), quick=False, scenario="harmonic", yardsticks=None)


def test_every_case_fits_its_command_and_its_function():
    for case in cases(PLAN):
        if case.function:
            _parser().parse_args(list(map(str, case.command[2:])))
            module, name = case.function.split(":")
            inspect.signature(getattr(import_module(module), name)).bind(**case.arguments)


def test_chosen_rows_run_alone(capsys):
    assert main(["--quick", "--only", "help", "track", "--skip", "track"]) == 0
    (row,) = (line for line in capsys.readouterr().out.splitlines() if WARM in line)
    assert row.startswith("| help:")


def test_an_unknown_row_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["--only", "identfy"])
    assert "no row has 'identfy'" in capsys.readouterr().err


def test_a_failure_is_not_taken_for_a_time():
    with pytest.raises(measure.Failed, match="ZeroDivisionError"):
        measure.python(["-c", "1 / 0"])


def test_the_peer_pays_for_its_start_once():
    few, more = peers.counts(PLAN, "koma")
    timings = {
        (peers.name_of("koma", few), WARM): Timing(0, 2 + 0.5 * few, 0),
        (peers.name_of("koma", more), WARM): Timing(0, 2 + 0.5 * more, 0),
        (identify_name(1000), WARM): Timing(0, 20.08, 0),
    }
    ((name, ratio),) = peers.goals(PLAN, timings, None)
    assert "500 ms" in name
    assert ratio == "25.0 times"


def test_agreement_counts_shifts_and_lost_modes():
    there = [[[100, 1, 0.01, 0.002], [200, 2, 0.02, 0.004]], [], [[50, 1, 0.01, 0.002]]]
    here = [[[100.05, 1, 0.01, 0.002], [200, 2, 0.021, 0.004]], [[70, 1, 0.01, 0.002]], []]
    assert agreement(here, there) == "median 0.15, largest 0.25; 50.0% of 2 modes within 0.1; 2 on one side only"
