"""The training loop (loop.py), and `train_model` (run.py), which assembles it."""
