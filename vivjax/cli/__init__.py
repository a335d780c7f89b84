"""The `vivjax` command: argument parsing only. Nothing heavy is imported until a command runs."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence

import platformdirs

from vivjax.cli import identify, inspect, riser, simulate, track, train
from vivjax.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0 on success and 2 on bad input."""
    parser = _parser()
    known, rest = parser.parse_known_args(arguments)
    options = vars(known)
    run = options.pop("run")
    if "overrides" in options:
        options["overrides"] = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    _configure_process()
    try:
        run(**options)
    except InputError as error:
        print(f"vivjax: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def launch(config: str, *settings: str) -> int:
    """What `python -m experiments.*` runs: `vivjax train`, on this config unless the command line names another."""
    named = any(word.partition("=")[0] == "--config" for word in sys.argv)
    return main(["train", *([] if named else [f"--config={config}"]), *sys.argv[1:], *settings])


def _configure_process() -> None:
    """Settings that a command may make for its own process, and that the library must leave to its caller."""
    default = os.path.join(platformdirs.user_cache_dir("vivjax"), "compiled")
    if (cache := os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", default)) and "://" not in cache:
        os.environ.setdefault("VIVJAX_PROGRAM_CACHE_DIR", os.path.join(cache, "traced"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    gc.set_threshold(100_000)  # Importing and tracing make millions of objects that live on; scanning them is wasted.
    atexit.register(gc.freeze)  # So is scanning them on the way out, which takes a tenth of a short command's time.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("vivjax", description="Modal identification, monitoring and riser vibration.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in inspect, identify, track, riser, simulate, train:
        module.register(commands)
    return parser
