"""Training: `loop` holds the one loop for every model, `runs` the files that a run leaves.

Nothing is imported here: every command loads weights through `runs`, and must not wait for optax and Orbax.
"""
