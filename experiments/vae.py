"""Train and study the generator: python -m experiments.vae --config=configs/towing_tank.py[:baseline|:smoke]"""

import sys

from vivjax.cli import launch

if __name__ == "__main__":
    sys.exit(launch("towing_tank", "--config.experiment=vae"))
