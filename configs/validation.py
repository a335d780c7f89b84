"""Five-way validation of the modal estimator, on a simulated tower or on your records.

    python -m experiments.validation [--config=validation:baseline|:smoke] [--config.data.path='records/*.csv']

`:baseline` puts the published network in the place of the default. docs/validation.md gives the cost and the results.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vivjax.training.config import base_config, load_config


def get_config(variant: str = "full") -> ConfigDict:
    config = base_config("validation", "validation", variant)
    del config.train
    config.seeds = (0, 1)
    config.model, config.method, config.cleaner = "shipped", "refined", "shipped"
    config.least_share = 0.2
    config.data = ConfigDict(
        {"path": placeholder(str), "site": placeholder(str), "scada": placeholder(str), "fs": placeholder(float),
         "window_s": 600.0, "dates": 3, "windows": 24, "seed": 0}
    )  # fmt: skip
    config.data.tower = {
        "first_hz": (0.31, 0.33),
        "high_snr_db": (12.0, 30.0),
        "rotor_probability": 0.8,
        "rpm": (9.0, 14.5),
        "nuisance": 0.3,
    }
    config.synthetic = ConfigDict({"count": 30})
    config.synthetic.cases = {
        "parked": {"rotor_probability": 0.0, "high_snr_db": (15.0, 35.0)},
        "weak": {"rotor_probability": 0.0, "high_snr_db": (1.0, 6.0)},
        "turning": {"rotor_probability": 1.0, "high_snr_db": (15.0, 35.0)},
    }
    config.openfast = ConfigDict({"path": placeholder(str), "training": placeholder(str)})

    published, default = load_config("cape_scott:baseline"), load_config("cape_scott")
    config.networks = ConfigDict()
    config.networks.baseline = {key: published[key] for key in ("init", "model", "loss", "train")}
    config.networks.baseline.train.update(steps=600, batch_size=4)
    if variant == "full":
        config.networks.tuned = {"init": "shipped", "loss": default.loss, "train": default.train}
        config.networks.tuned.train.update(steps=100, batch_size=4, learning_rate=3e-4)
    if variant == "baseline":
        config.model, config.method = "baseline", "network"
    if variant == "smoke":
        config.seeds, config.synthetic.count = (0,), 2
        config.data.update(dates=2, windows=3)
        config.data.tower.update(rotor_probability=0.0, nuisance=0.0)
        del config.synthetic.cases.turning
        config.networks.baseline.train.update(steps=3, batch_size=2)
    return config
