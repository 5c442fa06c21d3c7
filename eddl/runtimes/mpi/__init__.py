"""The roles on MPI ranks, in wall time."""
