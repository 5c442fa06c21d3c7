# The same roles in one process, in virtual time
name: sim
timing_only: false
