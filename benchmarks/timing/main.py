"""Time the batched paths on JAX's default device."""

import argparse


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", default=["batched", "agreement", "seeds"])
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    from benchmarks.timing import device

    for row in device.rows(options.only, options.quick):
        print("| " + " | ".join(row) + " |", flush=True)
