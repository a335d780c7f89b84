"""Train the harmonic cleaner: python -m experiments.harmonic_cleaner [--config=harmonic_cleaner:baseline|:smoke]"""

import sys

from vivjax.cli import launch

if __name__ == "__main__":
    sys.exit(launch("harmonic_cleaner"))
