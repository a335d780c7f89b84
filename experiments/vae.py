"""Train and study the generator: python -m experiments.vae --config=configs/towing_tank.py[:baseline|:smoke]"""

import sys

from vivjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:], "--config.experiment=vae"]))
