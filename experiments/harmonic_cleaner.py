"""Train the harmonic cleaner: python -m experiments.harmonic_cleaner [--config=harmonic_cleaner:baseline|:smoke]"""

import sys

from vivjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "--config=harmonic_cleaner", *sys.argv[1:]]))
