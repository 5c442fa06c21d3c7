"""What drives the roles: MPI in wall time, or a simulator in virtual time."""
