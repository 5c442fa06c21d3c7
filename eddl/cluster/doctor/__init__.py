"""`eddl doctor`: find what would stop a run, on this machine or on a hostfile's."""
