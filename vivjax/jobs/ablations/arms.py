"""The arms of the study, and which are compared with which."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from vivjax.errors import InputError
from vivjax.jobs.models import architecture_of
from vivjax.modal.estimator import Architecture
from vivjax.modal.losses import LossWeights

AUXILIARY = ("anchor", "smoothness", "distinctness")
LOCAL_LOSSES = {  # The losses that each arm goes without.
    **{f"no_{name}": (name,) for name in (*AUXILIARY, "reconstruction", "agreement")},
    "no_auxiliary": AUXILIARY,
    "agreement_alone": (*AUXILIARY, "reconstruction"),
}


class Arm(NamedTuple):
    architecture: Architecture | None = None  # Of the network to train. With none, the shipped one proposes,
    weights: LossWeights | None = None
    network: bool = True  # or plain peak picking does.
    cleaner: bool = True
    comb: bool = True
    hard: bool = False  # Whether it is scored on the hard groups too.

    @property
    def methods(self) -> tuple[str, ...]:
        """The comb changes only refinement, and picked peaks are only a start for it."""
        return ("network", "refined") if self.network and self.comb else ("refined",)


class Topic(NamedTuple):
    title: str
    note: str
    comparisons: tuple[tuple[str, ...], ...]  # Each is a reference, and the arms that are compared with it.


TOPICS = {
    "messages": Topic(
        "Message passing",
        "The references pass messages up and down the tower with separate weights. With none, nodes still meet in "
        "the graph's global state.",
        tuple((each, f"{each}_symmetric", f"{each}_no_messages") for each in ("local", "baseline")),
    ),
    "frequency": Topic(
        "The evidence pathway against pooled frequency",
        "A slot reads its frequency from a distribution over its band, or regresses it from the pooled band.",
        (("baseline", "baseline_pooled"),),
    ),
    "slots": Topic(
        "Local against global slots",
        "The baseline has four global slots. Like it, local_no_agreement never learns from refined fits.",
        (("baseline", "local", "local_no_agreement"),),
    ),
    "bands": Topic(
        "Narrow and wide bands",
        "The bands of the baseline's slots are narrow_bands_hz or wide_bands_hz.",
        (("baseline", "baseline_narrow", "baseline_wide"),),
    ),
    "losses": Topic(
        "Each loss",
        "The references train with every loss. No auxiliary means no anchor, smoothness or distinctness.",
        (
            ("local", *(f"local_{name}" for name in LOCAL_LOSSES)),
            ("baseline", *(f"baseline_no_{name}" for name in AUXILIARY)),
        ),
    ),
    "shape_prior": Topic(
        "An analytical shape prior, as a negative control",
        "A further loss draws shapes to those of a uniform cantilever. The simulated towers taper, carry a top mass "
        "and rock on their base.",
        tuple((each, f"{each}_shape_prior") for each in ("local", "baseline")),
    ),
    "cleaner": Topic(
        "The cleaner on and off",
        "local_no_cleaner is trained and scored without it. The shipped network was trained with it.",
        (("local", "local_no_cleaner"), ("shipped", "shipped_no_cleaner")),
    ),
    "comb": Topic(
        "The comb in and out of the likelihood",
        "Without it, fits model no rotor order. The network and the rules that name a tone or hump still know them.",
        (("shipped", "shipped_no_comb"),),
    ),
    "refinement": Topic(
        "The network alone, refined, and refinement from plain peak picking",
        "The arm peaks has no learned part.",
        (("shipped", "peaks"),),
    ),
}


def arms_of(values: dict[str, Any]) -> dict[str, Arm]:
    """Every arm, from a config's values."""
    arms = {
        "shipped": Arm(hard=True),
        "shipped_no_cleaner": Arm(cleaner=False, hard=True),
        "shipped_no_comb": Arm(comb=False, hard=True),
        "peaks": Arm(network=False, cleaner=False, hard=True),
    }
    models = {"symmetric": {"messages": "symmetric"}, "no_messages": {"messages": "none"}}
    losses = {f"no_{name}": {name: 0.0} for name in AUXILIARY} | {"shape_prior": {"shape_prior": values["shape_prior"]}}
    bands = {name: {"slot_bands_hz": values[f"{name}_bands_hz"]} for name in ("narrow", "wide")}
    changes: dict[str, tuple[dict, dict]] = {
        "local": (models, losses | {name: dict.fromkeys(off, 0.0) for name, off in LOCAL_LOSSES.items()}),
        "baseline": (models | bands | {"pooled": {"frequency": "pooled"}}, losses),
    }
    for family, (of_model, of_loss) in changes.items():
        model, weights = values[family]["model"], LossWeights(**values[family]["loss"])
        arms[family] = Arm(architecture_of(model), weights, hard=family == "local")
        for name, change in of_model.items():
            arms[f"{family}_{name}"] = Arm(architecture_of(model | change), weights)
        for name, change in of_loss.items():
            arms[f"{family}_{name}"] = Arm(architecture_of(model), replace(weights, **change))
    return arms | {"local_no_cleaner": arms["local"]._replace(cleaner=False)}


def chosen(only: str) -> list[str]:
    """The arms of these topics, and these arms with their references. Case and punctuation between names are free."""
    comparisons = [each for topic in TOPICS.values() for each in topic.comparisons]
    known = list(dict.fromkeys(name for each in comparisons for name in each))
    names: list[str] = []
    for word in re.findall(r"[\w-]+", only.lower().replace("-", "_")) or [only]:
        if word == "all":
            names += known
        elif word in TOPICS:
            names += [name for each in TOPICS[word].comparisons for name in each]
        elif word in known:
            names += [*[each[0] for each in comparisons if word in each[1:]][-1:], word]
        else:
            raise InputError(
                f"There is no ablation {word!r}. Give --config.only all, topics ({', '.join(TOPICS)}) "
                f"or arms ({', '.join(known)})."
            )
    return list(dict.fromkeys(names))
