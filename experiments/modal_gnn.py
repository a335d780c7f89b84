"""Train the modal estimator: python -m experiments.modal_gnn --config=configs/cape_scott.py[:baseline|:smoke]"""

import sys

from vivjax.cli import launch

if __name__ == "__main__":
    sys.exit(launch("cape_scott"))
