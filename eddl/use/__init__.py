"""Use what training made: predict, evaluate, export, and load results. None of it needs MPI."""
