"""The roles in one process, in virtual time."""
