"""The weights that ship with vivjax: simulated towers and general structures of many layouts.

    python -m experiments.modal_gnn --config=configs/shipped.py

Then copy runs/shipped/weights.npz to vivjax/weights/estimator.npz. docs/training.md gives the cost.
"""

from ml_collections import ConfigDict

from vivjax.training.config import modal_config


def get_config(variant: str = "full") -> ConfigDict:
    config = modal_config("shipped", variant)
    config.seeds = (0,)
    if variant != "baseline":  # As the shipped weights were trained; the default config has none of these.
        config.model.messages = "directional"
        config.loss.update(reconstruction=1.0, anchor=0.01, distinctness=0.01)
    config.data.update(windows=700, test_windows=20, workers=0, length_spread=2.0)
    config.train.update(steps=4000, batch_size=2, checkpoint_every=2000)
    tower, structure = (
        {"kind": "tower", "high_modes": "any", "aerodynamic_damping": (0.01, 0.1)},
        {"kind": "structure", "samples": (2048, 16000)},
    )
    config.data.simulated = {
        "parked": tower
        | {"rotor_probability": 0.0, "high_modes": "pair", "high_snr_db": (0.0, 18.0), "nuisance": 0.25},
        "turning": tower | {"rotor_probability": 1.0},
        "two_heights": tower | {"heights_m": (35.0, 80.0)},
        "nacelle": tower | {"heights_m": (90.0,), "axes": "xyz", "rotor_probability": 0.8},
        "triaxial": tower | {"heights_m": (8.0, 28.0, 55.0, 85.0), "axes": "xyz", "rotor_probability": 0.7},
        "one": structure | {"channels": 1, "modes": (0, 8)},
        "six": structure | {"channels": 6},
        "twenty": structure | {"channels": 20},
    }
    if variant == "smoke":
        config.data.update(windows=8, test_windows=2, workers=1)
        config.data.simulated = {"parked": config.data.simulated.parked}
        config.train.steps = 5
    return config
