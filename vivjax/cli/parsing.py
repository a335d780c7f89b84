"""What the commands' parsers share."""

import argparse
from typing import Any


def command(commands: Any, name: str, purpose: str, run: Any) -> argparse.ArgumentParser:
    """Options that are not given are not passed on, so that each default stands once, in the library."""
    parser = commands.add_parser(
        name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    return parser
