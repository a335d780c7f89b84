"""`vivjax forecast` and `vivjax generate`."""

import argparse
import sys
from functools import partial
from typing import Any

import vivjax
from vivjax.cli.parsing import command


def register(commands: Any) -> None:
    add = _parser(commands, "forecast", "forecast a riser's vibration, with intervals").add_argument
    add("--history", type=int, metavar="N", help="steps that a forecast starts from (default: about 4 cycles)")
    add("--horizon", type=int, metavar="N", help="steps to forecast (default: about 3 cycles)")
    add("--at", type=float, nargs="+", metavar="POSITION", help="places with no sensor, in m or in sensors' numbers")
    add("--test", metavar="RECORD", help="a record to forecast from every row, and never to train on")
    add = _parser(commands, "generate", "make new records like those of a riser").add_argument
    add("--count", type=int, metavar="N", help="records to make (default: 16)")
    add("--length", type=int, metavar="N", help="steps in each (default: 100 cycles, and at least 1024)")
    add("--continue", dest="continued", action="store_true", help="make each a continuation of the last RECORD")


def _parser(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    parser = command(commands, name, purpose, partial(_run, name))
    add = parser.add_argument
    add("records", nargs="+", metavar="RECORD", help="one or more runs of the same sensors")
    add("--out", required=True, metavar="DIR", help="folder for the results, the model and the report")
    add("--site", metavar="FILE", help="TOML file with the channels' positions, directions and units")
    add("--fs", type=float, metavar="HZ", help="sample rate, for a file that does not state it")
    add("--model", metavar="RUN", help="an earlier run's folder or weights file, to use in place of training")
    add("--seed", type=int, help="for training and drawing (default: 0)")
    add("--variable", metavar="NAME", help="the array, group or sheet to read, where a file holds several")
    return parser


def _run(name: str, **options: Any) -> None:
    print(getattr(vivjax, name)(progress_bar=sys.stderr.isatty(), **options).summary())
    print(f"The results and report.html are in {options['out']}")
