"""The MIT Towing Tank's flexible cylinder: 36 markers at 120 frames a second, and 20 steps of history.

    python -m experiments.vivformer --config=configs/towing_tank.py[:baseline|:smoke]
    python -m experiments.vae --config=configs/towing_tank.py[:baseline|:smoke]

The tank's records are not public, so the data are simulated unless --config.data.path names others.
docs/riser_models.md explains the settings, and docs/riser_benchmarks.md gives the cost and the scores.
"""

from dataclasses import asdict

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vivjax.training.config import base_config
from vivjax.viv import fitting, generator


def get_config(variant: str = "full") -> ConfigDict:
    config = base_config("vivformer", "towing_tank_{experiment}", variant)
    del config.train  # Each of the two models has its own.
    config.seeds, config.history, config.horizon = (0, 1, 2, 3, 4), 20, 20
    config.data = ConfigDict({name: placeholder(str) for name in ("path", "test_path", "site")})
    config.data.update(fs=placeholder(float), frames=3000, seed=0)
    config.forecaster = ConfigDict(asdict(fitting.Recipe()))
    config.generator = ConfigDict(asdict(generator.Recipe()))
    config.studies = ConfigDict({"rollout": 20, "long_horizon": 100, "histories": (10, 5), "sensor_strides": (2, 4)})
    config.studies.update(physics_weights=(0.0, 1.0), generated_count=16, generated_length=600, scarce_share=0.2)
    if variant == "baseline":
        config.horizon = 1
        config.forecaster = ConfigDict(asdict(fitting.PUBLISHED_RECIPE))
        config.generator = ConfigDict(asdict(generator.PUBLISHED_RECIPE))
        config.studies.update(histories=(5,), sensor_strides=(), generated_count=60)
    if variant == "smoke":
        config.seeds, config.history, config.horizon, config.data.frames = (0, 1), 6, 3, 400
        config.forecaster.train.steps, config.forecaster.wake_steps, config.generator.train.steps = 5, 0, 5
        config.forecaster.architecture.blocks = 1
        config.studies.update(rollout=3, long_horizon=0, histories=(), sensor_strides=(3,))
        config.studies.update(physics_weights=(), generated_count=4, generated_length=100, scarce_share=0.0)
    return config
