"""`python -m experiments.validation`: five independent directions, in one report."""
