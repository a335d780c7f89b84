"""A trained forecaster of one line of sensors, as a pure function of its arrays.

Three stages, each optional: linear filters; the wake network; and the VIVformer, which corrects what the others give.
Here data have zero mean and unit variance, sensors are in order along the span, and dead ones read zero.
"""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from vivjax.arrays import AnyArray
from vivjax.viv import linear, wake
from vivjax.viv.vivformer import Architecture, VIVformer

Histories = Float[AnyArray, "example sensor history"]
Futures = Float[AnyArray, "example sensor horizon"]
LARGEST_LOG_SCALE = 2.0
SHIFT_SCORE = 20.0  # Four standard errors in one sensor, or two in all.


@functools.partial(jax.tree_util.register_dataclass, data_fields=["arrays"], meta_fields=["architecture"])
@dataclass(frozen=True)
class Forecaster:
    architecture: Architecture
    arrays: dict[str, Any]  # Made in `fitting`. Those under "members" have a leading axis of seeds.

    @property
    def history(self) -> int:
        return len(self.arrays["basis"])

    @property
    def horizon(self) -> int:
        return len(self.arrays["trust"])

    def of_seed(self, index: int) -> "Forecaster":
        """One member of the ensemble, alone."""
        members = jax.tree.map(lambda leaf: leaf[index : index + 1], self.arrays["members"])
        return Forecaster(self.architecture, self.arrays | {"members": members})


def blend(weights: Float[AnyArray, "forecast horizon"], forecasts: list[Futures]) -> Futures:
    return sum(weight * forecast for weight, forecast in zip(weights, forecasts, strict=True))  # type: ignore[return-value]


def wake_forecast(arrays: dict[str, Any], modal: Any, inputs: Any, plain: Futures) -> Futures:
    """The wake network's forecast of the modes that it follows, and the linear one of the rest."""
    modes = arrays["frame"]["smoother"]["modes"]
    return plain + modes @ (modal - modes.T @ plain) + linear.apply(arrays["touch_up"], inputs)


def features(arrays: dict[str, Any], inputs: Any, base: Futures, rival: Futures) -> Any:
    """What a sensor's token holds: its history, the forecast so far, and how far a rival forecast is from that."""
    xp = inputs.__array_namespace__()
    doubt = (base - rival) / arrays["error"]
    sizes = [xp.log(xp.mean(each**2, axis=-1, keepdims=True) + 0.01) for each in (inputs, doubt)]
    overall = xp.broadcast_to(xp.log(xp.mean(doubt**2, axis=(1, 2), keepdims=True) + 0.01), sizes[0].shape)
    parts = inputs, base @ arrays["ahead"], xp.tanh(doubt @ arrays["ahead"] / 3)
    return xp.concatenate([*parts, *sizes, overall], axis=-1)


def corrections(architecture: Architecture, arrays: dict[str, Any], variables: Any, tokens: Any) -> tuple[Any, Any]:
    """The mean and the log scale from one VIVformer, in units of `arrays["error"]`."""
    network = VIVformer(architecture, arrays["error"].shape[-1])
    output: Any = network.apply(variables, tokens, arrays["place"], arrays["live"])
    return output[0], jnp.clip(output[1], -LARGEST_LOG_SCALE, LARGEST_LOG_SCALE)


def shift_of(arrays: dict[str, Any], history: Any) -> Any:
    """The static offset [example, sensor, 1] of a history, where it is beyond any in training, and else zero.

    Taking it out always would add its noise to every forecast.
    """
    if "level" not in arrays:
        return 0 * history[..., :1]
    level = (history @ arrays["level"]) * arrays["live"][:, None]
    score = (level / arrays["level_error"]) ** 2
    score += 3 * score.sum(1, keepdims=True) / arrays["live"].sum()
    return level * (score / SHIFT_SCORE - 1).clip(0, 1)


@jax.jit
@jax.default_matmul_precision("highest")
def predict(model: Forecaster, history: Histories) -> tuple[Float[Array, "example sensor horizon"], Array]:
    """The mean forecast, and the half-width of its interval."""
    arrays, members = model.arrays, model.arrays["members"]
    shift = shift_of(arrays, history)
    inputs = ((history - shift) * arrays["live"][:, None]) @ arrays["basis"]
    base, tokens = jnp.zeros(()), inputs
    if "filters" in arrays:
        forecasts = [linear.apply(each, inputs) * arrays["live"][:, None] for each in arrays["filters"]]
        base, rival = blend(arrays["shares"], forecasts), forecasts[0]
        if "frame" in arrays:
            envelope = wake.envelopes(arrays["frame"], inputs)
            modal: Any = jax.vmap(lambda each: wake.WakeNet().apply(each, arrays["frame"], envelope))(members["wake"])
            base, rival = blend(arrays["wake_shares"], [base, wake_forecast(arrays, modal.mean(0), inputs, base)]), base
        tokens = features(arrays, inputs, base, rival)
    mean, log_scale = jax.vmap(lambda each: corrections(model.architecture, arrays, each, tokens))(members["former"])
    half_width = arrays["quantile"] * arrays["error"] * jnp.exp(log_scale.mean(0))
    half_width = jnp.hypot(half_width, jnp.minimum(abs(shift), 2 * arrays.get("level_error", 0.0)))
    return (shift + base + arrays["trust"] * arrays["error"] * mean.mean(0)) * arrays["live"][:, None], half_width
