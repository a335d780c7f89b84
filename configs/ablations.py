"""What each part of modal identification is worth, on simulated towers with known modes.

    python -m experiments.ablations [--config=ablations:smoke] [--config.only=messages,comb]

Networks train on 8% as many examples as in `cape_scott`. docs/validation.md gives the cost and the results.
"""

from ml_collections import ConfigDict

from vivjax.training.config import STAND_IN, base_config, modal_config


def get_config(variant: str = "full") -> ConfigDict:
    config = base_config("ablations", "ablations", variant, variants=("full", "smoke"))
    config.only = "all"  # Or topics and arms, with commas between. A later run in the same folder adds to the report.
    config.workers = 1  # Processes that share the work; 0 is one a core.
    config.train.update(steps=300, batch_size=4)
    config.data = ConfigDict({"windows": 400, "test_windows": 80, "seed": 100, "cleaner": "shipped"})
    config.data.update(window_s=600.0, length_spread=1.0)
    config.data.simulated = {"turbine": STAND_IN | {"rpm": (5.8, 14.5)}}
    config.data.hard = {  # Only scored.
        "under_3p": STAND_IN | {"rotor_probability": 1.0, "rpm": (5.8, 7.0)},
        "weak": STAND_IN | {"high_snr_db": (1.0, 6.0)},
    }
    local, published = modal_config("ablations", "full"), modal_config("ablations", "baseline")
    config.local = {"model": local.model, "loss": local.loss}
    config.local.model.messages = "directional"
    config.local.loss.update(reconstruction=1.0, anchor=0.01, smoothness=0.01, distinctness=0.01)
    config.baseline = {"model": published.model, "loss": published.loss}
    config.narrow_bands_hz = ((0.28, 0.36), (0.28, 0.36), (1.6, 2.6), (1.6, 2.6))
    config.wide_bands_hz = ((0.1, 1.0), (0.1, 1.0), (1.0, 4.0), (1.0, 4.0))
    config.shape_prior = 1.0
    if variant == "smoke":
        config.only, config.seeds = "comb,refinement,baseline_shape_prior", (0, 1)
        config.train.update(steps=5, batch_size=2)
        config.data.update(windows=4, test_windows=2)
    return config
