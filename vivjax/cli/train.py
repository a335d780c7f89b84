"""`vivjax train`."""

from typing import Any

import vivjax
from vivjax.cli.parsing import command


def register(commands: Any) -> None:
    train = command(commands, "train", "train a model, evaluate it and write a report", _train)
    train.add_argument("--config", required=True, metavar="NAME_OR_FILE[:VARIANT]", help="such as cape_scott:smoke")
    train.set_defaults(overrides=[])
    train.epilog = "Override any value with --config.KEY=VALUE, such as --config.data.path='records/*.csv'."


def _train(config: str, overrides: list[str]) -> None:
    from vivjax.training.config import load_config

    print(vivjax.train(load_config(config, overrides)).summary())
