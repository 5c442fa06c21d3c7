"""A live page for a run. It reads the run's folder, and never talks to the ranks."""
