"""Train the modal estimator: python -m experiments.modal_gnn --config=configs/cape_scott.py[:baseline|:smoke]"""

import sys

from vivjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
