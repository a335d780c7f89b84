"""The measures behind `python -m experiments.validation`. Arrays only: nothing here knows of files or networks."""
