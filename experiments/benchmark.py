"""Time every feature beside the peers: python -m experiments.benchmark [--only ROW...] [--quick] [--yardsticks DIR]"""

from benchmarks.timing.main import main

if __name__ == "__main__":
    main()
