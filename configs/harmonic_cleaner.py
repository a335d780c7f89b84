"""The harmonic cleaner.

    python -m experiments.harmonic_cleaner [--config=harmonic_cleaner:baseline|:smoke] [--config.data.path=PAIRS]

With no folder of pairs it trains on our simulator alone. docs/cleaner.md gives the cost and the expected scores.
"""

from dataclasses import asdict

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vivjax.modal.cleaner import Architecture
from vivjax.training.config import base_config
from vivjax.training.revisions import REVISION


def get_config(variant: str = "full") -> ConfigDict:
    config = base_config("harmonic_cleaner", "harmonic_cleaner", variant)
    config.revision = REVISION
    config.without = ("comb",)  # For comparison, train one more network without each of these.
    config.data = ConfigDict({"windows": 1000, "test_windows": 100, "views": 2, "blurred_share": 0.35, "seed": 0})
    config.data.update(window_s=600.0, length_spread=1.7, simulated={})
    config.data.update(path=placeholder(str), blades=3, views_of_file=6)
    config.data.simulated.towers = {
        "kind": "tower",
        "heights_m": (8.0, 28.0, 55.0, 85.0),
        "axes": "xyz",
        "fs": 10.0,
        "first_hz": (0.2, 0.5),
        "high_modes": "any",
        "rpm": (5.5, 19.0),
        "line_db": (0.0, 32.0),
        "hump_db": (-8.0, 18.0),
    }
    config.model = ConfigDict(asdict(Architecture(film=variant == "baseline")))
    config.loss = ConfigDict({"caution": 4.0})
    config.train.update(steps=4000, learning_rate=8e-3, weight_decay=0.01, checkpoint_every=2000)
    if variant == "baseline":
        config.model.orders, config.data.blurred_share, config.loss.caution, config.without = (1, 3, 6), 0.0, 0.0, ()
    if variant == "smoke":
        config.seeds, config.train.steps, config.train.batch_size, config.without = (0, 1), 5, 2, ()
        config.data.update(windows=4, test_windows=2, views=1, views_of_file=1, length_spread=1.0)
    return config
