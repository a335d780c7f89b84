"""The modal estimator for one turbine, laid out like T22 at Cape Scott: sensors at 0, 17, 47 and 78 m.

    python -m experiments.modal_gnn --config=configs/cape_scott.py[:baseline|:smoke]

The Cape Scott records are not public, so this trains on a simulated stand-in unless --config.data.path names yours.
docs/training.md gives the cost and the expected scores.
"""

from ml_collections import ConfigDict

from vivjax.training.config import STAND_IN, modal_config


def get_config(variant: str = "full") -> ConfigDict:
    config = modal_config("cape_scott", variant)
    config.data.simulated.stand_in = STAND_IN
    if variant == "smoke":
        config.seeds, config.train.steps, config.train.batch_size = (0, 1), 5, 2
        config.data.update(windows=4, test_windows=2)
        config.data.simulated.stand_in.update(rotor_probability=0.0, nuisance=0.0)
    return config
