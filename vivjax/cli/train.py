"""`vivjax train`."""

from typing import Any

import vivjax
from vivjax.cli.parsing import command
from vivjax.errors import InputError


def register(commands: Any) -> None:
    train = command(commands, "train", "train a model, evaluate it and write a report", _train)
    add = train.add_argument
    add(
        "--config",
        dest="configs",
        action="append",
        required=True,
        metavar="NAME_OR_FILE[:VARIANT]",
        help="such as cape_scott:smoke; repeat it to sweep over configs",
    )
    add(
        "--sweep",
        dest="swept",
        action="append",
        nargs="+",
        metavar=("KEY", "VALUE"),
        help="train once for each value; repeat it for every combination",
    )
    add("--out", metavar="DIR", help="folder for a sweep's runs and its table (default: runs/sweep)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers; or give its scheduler file")
    train.set_defaults(overrides=[], swept=[])
    train.epilog = "Override any value with --config.KEY=VALUE, such as --config.data.path='records/*.csv'."


def _train(configs: list[str], swept: list[list[str]], overrides: list[str], **options: Any) -> None:
    if len(configs) == 1 and not swept and not options:
        from vivjax.training.config import load_config

        print(vivjax.train(load_config(configs[0], overrides)).summary())
        return
    from vivjax.jobs.sweep import sweep

    grid: dict[str, list[str]] = {}
    for key, *values in swept:
        grid.setdefault(key, []).extend(values)
    result = sweep(configs, grid=grid, overrides=overrides, **options)
    print(result.summary())
    for run, cause in result.failures.items():
        raise InputError(f"{run}: {cause}")
