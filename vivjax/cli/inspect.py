"""`vivjax inspect`."""

from typing import Any

import vivjax
from vivjax.cli.parsing import command


def register(commands: Any) -> None:
    add = command(commands, "inspect", "show what is understood of a file", _inspect).add_argument
    add("record", metavar="FILE", help="a record in any format that is read")
    add("--write-site", metavar="FILE", help="write a starter site file there, unless the file exists")
    add("--site", metavar="FILE", help="TOML file with the rotor and the channels")
    add("--fs", type=float, metavar="HZ", help="sample rate, for a file that does not state it")
    add("--window", dest="window_s", type=float, metavar="SECONDS", help="window length (default: 600)")
    add("--variable", metavar="NAME", help="the array, group, sheet or channels to read, where there are several")


def _inspect(**options: Any) -> None:
    print(vivjax.inspect(**options).summary())
    if "write_site" in options:
        print(f"Wrote {options['write_site']}: add each channel's height_m and direction.")
