# Emulates a Raspberry Pi 3, assumed to be 3 times slower than the ODROID
name: rpi3
step_ms:
  pernet: 3300
  lenet: 3600
aggregate_ms_per_mb: 0
basis: >-
  Nothing here was measured on a board, and nothing is inferred, since the EDDL paper gives no
  figure for it. Assumed: 3 times the ODROID-XU4's times, and that aggregation takes no longer
  than on the host.
