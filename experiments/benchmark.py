"""Time every feature beside the peers: python -m experiments.benchmark [--only TEXT...] [--quick] [--yardsticks DIR]"""

import sys

from benchmarks.timing.main import main

if __name__ == "__main__":
    sys.exit(main())
