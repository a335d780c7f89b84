"""`python -m experiments.benchmark`: the time and memory of every feature, beside the peers."""
