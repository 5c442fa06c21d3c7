format_version: 1
data:
  name: file
  path: apps.csv
  label: null
  benign: null
  columns: null
  drop: null
  test_fraction: 0.2
  seed: 0
model:
  name: mlp
  hidden:
  - 4
  svm_lambda: 0.1
  default_weight_decay: 0.0005
optimizer:
  name: sgd
  default_lr: 0.01
  momentum: 0.9
  weight_decay: 0.0005
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-08
method:
  name: sync
  aggregation: sync
  mixing: 0.5
  staleness_decay: 0.0
  staleness_bound: 3
cluster:
  name: local
  timing_only: false
net:
  mbps: null
  duplex: full
  medium: switched
  latency_ms: 0.0
  loss: 0.0
  changes: []
  interface: null
  subnet: null
device:
  name: native
  step_ms: {}
  aggregate_ms_per_mb: 0.0
  jitter: 0.0
  load: []
  basis: ''
step_ms: null
hostfile: null
dry_run: false
dispatch: dynamic
workers: 2
epochs: 2
batch_size: 8
lr: null
seed: 0
target_accuracy: null
score_every_epochs: null
checkpoint_seconds: 15.0
threads: null
out: run
resume: false
traceback: false
