"""What each part of the method is worth: python -m experiments.ablations [--config.only=messages,comb]"""

import sys

from vivjax.cli import launch

if __name__ == "__main__":
    sys.exit(launch("ablations"))
