"""A riser's trained generator."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from vivjax.errors import InputError
from vivjax.jobs.riser import forecaster
from vivjax.jobs.riser.model import PathLike, RiserModel, load
from vivjax.viv import vae
from vivjax.viv.generator import Generator, generate

KIND = "generator"


@dataclass(frozen=True)
class RiserGenerator(RiserModel):
    lines: Sequence[Generator]

    @property
    def window(self) -> int | None:
        """The longest record that the published kind can make. The default kind has no limit."""
        return self.lines[0].network.steps if self.lines[0].ahead is None else None

    def drawn(self, count: int, length: int, seed: int, after: np.ndarray | None = None) -> np.ndarray:
        """Records [count, length, channel] in SI; with `after`, continuations of those samples."""
        if self.window and (length > self.window or after is not None):
            raise InputError(
                f"the model is the published VAE, which makes only separate windows of up to {self.window} steps. "
                "Ask for those, or train the default one."
            )
        histories: list[Any] = [None] * len(self.lines)
        if after is not None and self.lines[0].ahead is not None:
            histories = [each[0] for each in self.latest(after, self.lines[0].ahead.history)]
        parts = enumerate(zip(self.gauges, self.lines, histories, strict=True))
        return self.joined(
            [gauge.restored(generate(line, count, length, seed, start, index)) for index, (gauge, line, start) in parts]
        )

    def save(self, path: PathLike) -> None:
        first = self.lines[0]
        described = {"architecture": asdict(first.ahead.architecture)} if first.ahead else {}
        networks = [
            {"own": line.arrays, "steps": line.network.steps} | ({"ahead": line.ahead.arrays} if line.ahead else {})
            for line in self.lines
        ]
        self.write(path, KIND, networks, described | {"vae": asdict(first.network.architecture)})


def _line_of(arrays: dict[str, Any], metadata: dict[str, Any]) -> Generator:
    network = vae.VAE(vae.Architecture(**metadata["vae"]), int(arrays["steps"]))
    return Generator(
        network, forecaster.line_of(arrays["ahead"], metadata) if "ahead" in arrays else None, arrays["own"]
    )


def load_generator(run: PathLike) -> RiserGenerator:
    """The model in the folder of `vivjax generate` or of a VAE experiment, or in its weights file."""
    return load(run, KIND, RiserGenerator, _line_of)
