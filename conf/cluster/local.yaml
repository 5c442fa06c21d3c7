# Ranks on this machine, or wherever your own mpirun put them
name: local
