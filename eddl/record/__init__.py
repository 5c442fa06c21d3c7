"""A run's folder: checkpoints, scores, results and progress."""
