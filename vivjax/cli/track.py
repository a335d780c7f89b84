"""`vivjax track`."""

from typing import Any

import vivjax
from vivjax.cli.parsing import command


def register(commands: Any) -> None:
    add = command(commands, "track", "follow modes through time and raise alarms", _track).add_argument
    add("modes", metavar="MODES", help="modes.csv or its folder, or a table with a column of frequencies for each mode")
    add("--out", required=True, metavar="DIR", help="folder for the tables and the report")
    add("--conditions", metavar="FILE", help="temperature, wind, rotor speed, yaw and so on, by time or by row")
    add("--baseline-until", metavar="TIME_OR_ROW", help="learn from what came before, and watch what follows")
    add("--event", action="append", metavar="TIME_OR_ROW", help="compare before and after; may be repeated")
    add("--site", metavar="FILE", help="TOML file with the channels' headings, the rotor and the time zone")
    add("--use", nargs="*", metavar="COLUMN", help="the conditions that may explain the frequencies (default: all)")
    add("--false-alarms", dest="false_alarms_per_year", type=float, metavar="N", help="allowed a year (default: 0.5)")
    add("--window", dest="window_s", type=float, metavar="SECONDS", help="window length (default: 600, or their step)")
    add("--variable", metavar="NAME", help="the array, group or sheet of MODES, where there are several")
    add("--conditions-variable", metavar="NAME", help="the same for the conditions")


def _track(**options: Any) -> None:
    print(vivjax.track(**options).summary())
    print(f"Tables and report.html are in {options['out']}")
