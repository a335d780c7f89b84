"""A live forecast's delay, and the published transformer's training beside the same model in PyTorch.

    pip install torch
    python -m benchmarks.riser_speed [--epochs 50]

Both train on one simulated record of the tank, with the same layers, batches and optimiser. Compilation counts.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

import vivjax
from vivjax.simulate.riser import TOWING_TANK, simulate
from vivjax.viv import examples, fitting
from vivjax.viv.trainer import Trainer


def torch_model(sensors: int, history: int) -> Any:
    shape = fitting.PUBLISHED_RECIPE.architecture
    inner = shape.heads * shape.head_width

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.mix, self.merge = nn.Linear(sensors, 3 * inner), nn.Linear(inner, sensors)
            layers = nn.Linear(sensors, shape.hidden), nn.GELU(), nn.Linear(shape.hidden, sensors)
            self.feed = nn.Sequential(nn.BatchNorm1d(sensors), *layers)

        def forward(self, x: Any) -> Any:
            parts = self.mix(x).unflatten(-1, (3, shape.heads, -1)).permute(2, 0, 3, 1, 4)
            x = x + self.merge(scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
            return x + self.feed(x.flatten(0, 1)).view_as(x)

    return nn.ModuleList([nn.Sequential(*(Block() for _ in range(shape.blocks))), nn.Linear(history, 1)])


def train_in_torch(cut: examples.Examples, epochs: int) -> float:
    """The validation error."""
    settings, (train, held) = fitting.PUBLISHED_RECIPE.train, cut.folds[0]
    history, future = torch.tensor(cut.history.swapaxes(1, 2).copy()), torch.tensor(cut.future)
    model, steps = torch_model(*cut.history.shape[1:]), epochs * (len(train) // settings.batch_size)
    optimiser = torch.optim.AdamW(
        model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    schedule, rng = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps), np.random.default_rng(0)

    def loss(rows: np.ndarray) -> Any:
        return torch.nn.functional.mse_loss(model[1](model[0](history[rows]).transpose(1, 2)), future[rows])

    for _ in range(steps):
        optimiser.zero_grad()
        loss(rng.choice(train, settings.batch_size)).backward()
        optimiser.step()
        schedule.step()
    model.eval()
    return loss(held).item()


def train_in_jax(run: np.ndarray, epochs: int) -> float:
    live, recipe = np.ones(run.shape[1], bool), replace(fitting.PUBLISHED_RECIPE, epochs=epochs)
    fitted = fitting.fit([run], np.arange(len(live), dtype=float), live, 20, 1, recipe, Trainer((0,)))
    return float(np.mean((fitted.held_out - fitted.examples.future)[fitted.held] ** 2))


def _timed(name: str, work: Callable[[], float]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    error = work()
    print(f"{name}: {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} CPU s, error {error:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epochs", type=int, default=fitting.PUBLISHED_RECIPE.epochs)
    epochs, samples = (
        parser.parse_args().epochs,
        simulate(replace(TOWING_TANK, noise=0.03, spike_probability=0), 3000).samples,
    )
    run = (samples - samples.mean(0)) / samples.std(0).mean()
    _timed(f"vivjax on {jax.default_backend()}", lambda: train_in_jax(run, epochs))
    _timed("PyTorch on cpu", lambda: train_in_torch(examples.cut([run], 20, 1), epochs))
    model = vivjax.forecast(samples[:2400], fs=120.0, history=20, horizon=20).model
    stream, delays = model.stream(), []
    for frame in samples[2400:]:
        start = time.perf_counter()
        stream.push(frame)
        delays.append(1e3 * (time.perf_counter() - start))
    median, slow = np.percentile(delays[50:], [50, 99])
    stages = ", ".join(model.lines[0].arrays["members"])
    print(f"One frame in, a 20 x 36 forecast out ({stages}): median {median:.2f} ms, 99th percentile {slow:.2f} ms")


if __name__ == "__main__":
    main()
