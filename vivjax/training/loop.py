"""The one training loop: several seeds at once, spread over devices, resumable.

All randomness is a function of (seed, step), and the metrics live in the checkpointed state. So a seed's result
depends neither on the seeds beside it, nor on the devices, nor on where the run was interrupted.
"""

import contextlib
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int
from tqdm.auto import tqdm

from vivjax.errors import InputError
from vivjax.modal.batching import on_cpu
from vivjax.training.runs import record_config

Init = Callable[[Array], Any]
Loss = Callable[[Any, Any, Array, Array], tuple[Array, Mapping[str, Array]]]
Schedule = Callable[[Array], Any]

IDENTITY_FILE = "training.json"
BAR_INTERVAL_S = 1.0  # Showing the loss makes the host wait for the devices.
VALIDATIONS, VALIDATION_BATCHES = 50, 4  # In a run with held-out examples.
BY_SEED, SHARED = PartitionSpec("seed"), PartitionSpec()


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    steps: int = 1000
    batch_size: int = 32  # Drawn with replacement.
    learning_rate: float = 1e-3  # The peak, between a linear warm-up and a cosine decay to zero.
    warmup_fraction: float = 0.05  # Of the steps.
    weight_decay: float = 0.0  # AdamW's, on every parameter.
    clip_norm: float = 1.0  # Of a seed's whole gradient; math.inf turns clipping off.
    checkpoint_every: int = 200  # Steps. The only setting that may change when a run resumes.

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "checkpoint_every"):
            value = getattr(self, name)
            self._require(name, isinstance(value, Integral) and int(value) >= 1, "a whole number, 1 or more")
        self._require("learning_rate", 0 < self.learning_rate < math.inf, "a positive number")
        self._require("warmup_fraction", 0 <= self.warmup_fraction < 1, "a number from 0 to below 1")
        self._require("weight_decay", 0 <= self.weight_decay < math.inf, "a number, 0 or more")
        self._require("clip_norm", self.clip_norm > 0, "a positive number")

    def _require(self, name: str, valid: bool, remedy: str) -> None:
        if not valid:
            raise InputError(f"Cannot train with {name} = {getattr(self, name)!r}. Use {remedy}.")


class Trained(NamedTuple):
    """NumPy arrays with a leading axis in the order of `seeds`."""

    params: Any
    history: dict[str, Float[np.ndarray, "seed step"]]  # The loss's metrics, loss, grad_norm, learning_rate, skipped.
    seeds: tuple[int, ...]

    @property
    def skipped(self) -> Int[np.ndarray, " seed"]:
        """How many steps changed nothing because the loss or its gradient was not finite."""
        return np.count_nonzero(self.history["skipped"], axis=1)

    @property
    def best(self) -> int:
        """The index of the seed whose training loss ended lowest."""
        loss = self.history["loss"]
        return int(np.median(np.nan_to_num(loss[:, -max(loss.shape[1] // 10, 1) :], nan=np.inf), axis=1).argmin())

    def of_seed(self, index: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[index], self.params)


class Split(NamedTuple):
    """The examples that each seed trains on, and those that give its validation_loss (NaN at most steps)."""

    train: Sequence[Int[np.ndarray, " example"]]
    held: Sequence[Int[np.ndarray, " example"]] | None = None


class _State(NamedTuple):
    seed: Any
    params: Any
    optimiser: Any
    history: dict[str, Any]


def train(
    init: Init,
    loss: Loss,
    data: Any,
    settings: TrainSettings,
    seeds: Sequence[int],
    checkpoint_dir: str | Path | None = None,
    *,
    config: Mapping[str, Any] | None = None,
    split: Split | None = None,
    schedule: Schedule | None = None,
    progress_bar: bool = True,
) -> Trained:
    """Train one model for each seed, or resume from the last checkpoint in `checkpoint_dir`.

    `init(key) -> params` and `loss(params, batch, key, progress) -> (scalar, dict of scalars)` are written for one
    seed; `progress` runs from 0 at the first step to 1 at the last. `data` is a pytree of arrays with a leading
    example axis. Checkpoints made with other settings, seeds, data or initial weights are refused. The loop cannot
    see inside `loss`, so pass whatever defines it as `config`, and that is compared too. `schedule(step)` replaces
    the warm-up and cosine decay of the learning rate.
    """
    check_seeds(seeds)
    _check_data(data)
    mesh = _seed_mesh(len(seeds))
    data = jax.device_put(data, NamedSharding(mesh, SHARED))
    state = _initial_state(init, loss, data, settings, seeds)
    pools = Split(*(None if each is None else _padded(each) for each in split or (None, None)))  # type: ignore[arg-type]
    if pools.held is not None:
        state.history["validation_loss"] = np.zeros_like(state.history["loss"])
    with contextlib.ExitStack() as stack:
        start, save = 0, None
        if checkpoint_dir is not None:
            identity = _identity(state, data, settings, config)
            start, state, save = stack.enter_context(_checkpoints(Path(checkpoint_dir), identity, state))
        bar = stack.enter_context(
            tqdm(total=settings.steps, initial=start, desc="training", mininterval=1, disable=not progress_bar)
        )
        advance, shown_at = _compile_step(loss, settings, schedule or _cosine(settings), mesh), 0.0
        state, pools = _to_devices((state, pools), len(seeds), mesh)
        for step in range(start, settings.steps):
            state, value = advance(state, pools, data, step)
            last = step + 1 == settings.steps
            if save is not None and (last or (step + 1) % settings.checkpoint_every == 0):
                save(step + 1, _to_host(state, len(seeds)))
            if progress_bar and (last or time.monotonic() - shown_at > BAR_INTERVAL_S):
                bar.set_postfix(loss=f"{np.median(np.asarray(value)[: len(seeds)]):.4g}", refresh=False)
                shown_at = time.monotonic()
            bar.update()
    state = _to_host(state, len(seeds))
    return Trained(state.params, state.history, tuple(map(int, seeds)))


def check_seeds(seeds: Sequence[int]) -> None:
    valid = all(isinstance(seed, Integral) and 0 <= int(seed) < 2**32 for seed in seeds)
    if not valid or len(seeds) == 0 or len(set(seeds)) < len(seeds):
        raise InputError(f"Cannot train with seeds = {seeds!r}. Use one or more different whole numbers, 0 or more.")


def _check_data(data: Any) -> None:
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(data)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError(
            f"The training arrays have the leading axes {sorted(lengths)}. Give each the same number of examples, "
            "at least one."
        )


def _optimiser(settings: TrainSettings) -> optax.GradientTransformation:
    """AdamW at a rate of 1. The step applies the schedule, which must move on even when an update is skipped."""
    return optax.chain(
        optax.clip_by_global_norm(settings.clip_norm), optax.adamw(1.0, weight_decay=settings.weight_decay)
    )


def _padded(pools: Sequence[np.ndarray]) -> np.ndarray:
    """Pools of one length, by repeating examples evenly."""
    length = max(map(len, pools))
    return np.stack([pool[np.arange(length) * len(pool) // length] for pool in pools])


def _cosine(settings: TrainSettings) -> Schedule:
    warmup = int(settings.warmup_fraction * settings.steps)
    peak = settings.learning_rate
    return optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, settings.steps)


def _keys(seed: Array, step: Array | int) -> tuple[Array, Array, Array]:
    """Keys for the initial weights, and for this step's batch and loss."""
    init_key, steps_key = jax.random.split(jax.random.key(seed))
    batch_key, loss_key = jax.random.split(jax.random.fold_in(steps_key, step))
    return init_key, batch_key, loss_key


def _batch_loss(
    loss: Loss, settings: TrainSettings, params: Any, seed: Array, data: Any, step: Array, pool: Any = None
) -> Any:
    _, batch_key, loss_key = _keys(seed, step)
    examples = len(jax.tree.leaves(data)[0]) if pool is None else pool
    rows = jax.random.choice(batch_key, examples, (settings.batch_size,))
    return loss(params, jax.tree.map(lambda leaf: leaf[rows], data), loss_key, step / max(settings.steps - 1, 1))


def _validation_loss(loss: Loss, settings: TrainSettings, state: _State, data: Any, step: Array, held: Any) -> Array:
    rows = held[np.linspace(0, len(held) - 1, VALIDATION_BATCHES * settings.batch_size).astype(int)]

    def evaluate() -> Array:
        batch = jax.tree.map(lambda leaf: leaf[rows], data)
        return loss(state.params, batch, _keys(state.seed, 0)[2], step / max(settings.steps - 1, 1))[0]

    due = (settings.steps - 1 - step) % max(settings.steps // VALIDATIONS, 1) == 0
    return jax.lax.cond(due, evaluate, lambda: jnp.float32(jnp.nan))


def _step(
    loss: Loss, settings: TrainSettings, schedule: Schedule, state: _State, pools: Split, data: Any, step: Array
) -> tuple[_State, Array]:
    """One update of one seed."""
    objective = jax.value_and_grad(functools.partial(_batch_loss, loss, settings), has_aux=True)
    (value, metrics), grads = objective(state.params, state.seed, data, step, pools.train)
    norm, rate = optax.tree.norm(grads), schedule(step)
    updates, optimiser = _optimiser(settings).update(grads, state.optimiser, state.params)
    params = optax.apply_updates(state.params, optax.tree.scale(rate, updates))
    finite = jnp.isfinite(value) & jnp.isfinite(norm)
    params, optimiser = optax.tree.where(finite, (params, optimiser), (state.params, state.optimiser))
    metrics = {**metrics, "loss": value, "grad_norm": norm, "learning_rate": rate, "skipped": ~finite}
    if pools.held is not None:
        metrics["validation_loss"] = _validation_loss(loss, settings, state, data, step, pools.held)
    history = {name: row.at[step].set(jnp.asarray(metrics[name], row.dtype)) for name, row in state.history.items()}
    return _State(state.seed, params, optimiser, history), value


def _compile_step(loss: Loss, settings: TrainSettings, schedule: Schedule, mesh: Mesh) -> Callable[..., Any]:
    one = functools.partial(_step, loss, settings, schedule)

    def in_turn(state: _State, pools: Split, data: Any, step: Array) -> tuple[_State, Array]:
        return jax.lax.map(lambda own: one(own[0], own[1], data, step), (state, pools))

    # A CPU is up to a third quicker with a seed at a time, which stays in its cache.
    step = in_turn if on_cpu() else jax.vmap(one, in_axes=(0, 0, None, None))
    # Seeds never communicate. Mapping over shards says so, where the automatic partitioner would have to guess.
    specs = BY_SEED, BY_SEED, SHARED, SHARED
    sharded = jax.shard_map(step, mesh=mesh, in_specs=specs, out_specs=BY_SEED, check_vma=False)
    return jax.jit(sharded, donate_argnums=0)


def _initial_state(init: Init, loss: Loss, data: Any, settings: TrainSettings, seeds: Sequence[int]) -> _State:
    @jax.jit
    def start(seed: Array) -> _State:
        params = init(_keys(seed, 0)[0])
        _, metrics = jax.eval_shape(functools.partial(_batch_loss, loss, settings), params, seed, data, 0)
        names = [*metrics, "loss", "grad_norm", "learning_rate", "skipped"]
        history = {name: jnp.zeros(settings.steps, jnp.float32) for name in names}
        return _State(seed, params, _optimiser(settings).init(params), history)

    return jax.tree.map(lambda *leaves: np.stack(leaves), *(start(np.uint32(seed)) for seed in seeds))


def _seed_mesh(count: int) -> Mesh:
    """The fewest devices that keep the number of seeds on the busiest one as low as it can be."""
    devices = jax.local_devices()
    return Mesh(np.array(devices[: math.ceil(count / math.ceil(count / len(devices)))]), ("seed",))


def _to_devices(state: Any, count: int, mesh: Mesh) -> Any:
    """Repeat seeds until they divide evenly among the devices; `_to_host` drops the copies."""
    rows = np.arange(count + -count % mesh.size) % count
    return jax.device_put(jax.tree.map(lambda leaf: leaf[rows], state), NamedSharding(mesh, BY_SEED))


def _to_host(state: _State, count: int) -> _State:
    # A copy, because the next step reuses the device buffers while a checkpoint is still being written.
    return jax.tree.map(lambda leaf: np.array(leaf)[:count], state)


def _identity(state: _State, data: Any, settings: TrainSettings, config: Mapping[str, Any] | None) -> dict[str, Any]:
    """All that must be the same for a checkpoint to be a part of this run."""
    values = {name: value for name, value in dataclasses.asdict(settings).items() if name != "checkpoint_every"}
    prints = {"data": _fingerprint(data), "initial_weights": _fingerprint(state.params)}
    return {**values, "seeds": state.seed, "config": config, **prints}


def _fingerprint(tree: Any) -> dict[str, str]:
    """Each array's shape and a coarse checksum. An exact hash would refuse the rounding of other hardware."""
    prints = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        places = np.linspace(0, leaf.size - 1, min(leaf.size, 1009)).astype(int)
        sample = np.abs(np.asarray(leaf).flat[places]).astype(float)
        checksum = np.sum(sample * np.linspace(0.5, 1.5, len(sample)), where=np.isfinite(sample))
        prints[jax.tree_util.keystr(path, simple=True, separator=".") or "array"] = f"{leaf.shape} sum {checksum:.4g}"
    return prints


@contextlib.contextmanager
def _checkpoints(
    folder: Path, identity: Mapping[str, Any], initial: _State
) -> Iterator[tuple[int, _State, Callable[[int, _State], bool]]]:
    """The steps already done, the state after them, and a function that saves. Host arrays suit any devices."""
    if any(folder.glob("step_*")) and not (folder / IDENTITY_FILE).exists():
        raise InputError(f"{folder} holds checkpoints of an unknown run, with no {IDENTITY_FILE}. Use another folder.")
    record_config(folder / IDENTITY_FILE, identity)
    with _root_logger_preserved():
        import orbax.checkpoint as ocp

        options = ocp.CheckpointManagerOptions(
            step_prefix="step", preservation_policy=ocp.checkpoint_managers.LatestN(2), cleanup_tmp_directories=True
        )
        with ocp.CheckpointManager(folder.resolve(), options=options) as manager:
            done = manager.latest_step() or 0
            try:
                state = manager.restore(done, args=ocp.args.StandardRestore(initial)) if done else initial
            except Exception as error:  # Orbax re-raises its storage errors as plain Exception.
                raise InputError(
                    f"{folder / f'step_{done}'}: the checkpoint is damaged, or is of another model. "
                    "Delete it to resume from an earlier one, or use another folder."
                ) from error
            yield done, state, lambda step, state: manager.save(step, args=ocp.args.StandardSave(state))


@contextlib.contextmanager
def _root_logger_preserved() -> Iterator[None]:
    """Orbax logs through absl, even on import, and absl configures the root logger for good if it has no handler."""
    with contextlib.ExitStack() as stack:
        if not logging.root.handlers and logging.lastResort is not None:
            logging.root.addHandler(logging.lastResort)
            stack.callback(logging.root.removeHandler, logging.lastResort)
        yield
