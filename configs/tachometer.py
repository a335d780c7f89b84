"""The network that judges whether a speed history read from the vibration is a rotor's.

    vivjax train --config=tachometer

Then copy runs/tachometer/weights.npz to vivjax/weights/tachometer.npz. docs/rotor.md gives the cost and the scores.
"""

from ml_collections import ConfigDict

from vivjax.training.config import base_config


def get_config(variant: str = "full") -> ConfigDict:
    config = base_config("tachometer", "tachometer", variant, variants=("full", "smoke"))
    config.seeds = (0,)
    config.data = ConfigDict({"windows": 1500, "test_windows": 100, "seed": 0, "workers": 0})
    config.data.update(window_s=600.0, length_spread=1.5)
    config.train.update(steps=4000, batch_size=64, learning_rate=3e-3, weight_decay=0.3, checkpoint_every=4000)
    tower = {"kind": "tower", "high_modes": "any", "fs": 12.0}
    turning = tower | {"rotor_probability": 1.0, "rpm": (5.0, 24.0), "rpm_spread": (0.002, 0.07)}
    faint = turning | {"line_db": (10.0, 26.0), "hump_db": (-6.0, 12.0), "first_snr_db": (25.0, 45.0)}
    structure = {"kind": "structure", "channels": (1, 8), "fs": (8.0, 30.0), "samples": (6000, 16000)}
    config.data.simulated = {
        "turning": turning | {"rpm_spread": (0.002, 0.1)},
        "faint": faint | {"rpm": (8.0, 16.0), "rpm_spread": (0.008, 0.06)},
        "few_orders": faint | {"order_fall_db": (8.0, 25.0), "rpm_spread": (0.004, 0.06), "minor_orders": (2,)},
        "steady": turning
        | {"rpm_spread": (0.0001, 0.01), "line_db": (15.0, 40.0), "minor_orders": (2, 4, 5, 7)}
        | {"fs": 25.0, "band_hz": (0.1, 10.0), "first_snr_db": (30.0, 65.0), "high_snr_db": (15.0, 55.0)},
        "nacelle": turning | {"heights_m": (90.0,), "axes": "xyz", "rotor_probability": 0.8},
        "two_blades": turning | {"blades": 2, "heights_m": (35.0, 80.0), "rotor_probability": 0.6},
        "parked": tower | {"rotor_probability": 0.0},
        "structure": structure,
        "bridge": structure
        | {"fs": (3.0, 8.0), "samples": (2400, 4000), "modes": (4, 12)}
        | {"damping_ratio": (0.001, 0.015), "snr_db": (30.0, 80.0), "nuisance": 0.1},
        "cable": structure | {"even_probability": 1.0, "modes": (3, 16), "damping_ratio": (0.0008, 0.02)},
    }
    if variant == "smoke":
        config.data.update(windows=2, test_windows=1, workers=1)
        config.train.steps = 5
    return config
