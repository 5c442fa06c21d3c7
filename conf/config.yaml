# docs/settings.md and eddl-train --help say what each key means.
defaults:
  - schema
  - _self_
  - data: synthetic
  - model: pernet
  - optimizer: sgd
  - method: sync
  - cluster: local
  - device: native
  - net: none

dispatch: dynamic
topology: null
workers: 2
epochs: 10
rounds: null
batch_size: 128
lr: null
seed: 0
target_accuracy: null
target_loss: null
stop_after_jobs: null
score_every_epochs: null
checkpoint_seconds: 15
threads: null
out: null
resume: false
init: null
traceback: false
tensorboard: false

leader: null
presence:
  nice: 0
  max_load: null
  standby_file: null
recovery:
  silence_seconds: 2.5
  wait_seconds: 30
  restarts: 5
  copy: null
faults: []

saturation:
  ramp: false
  rule: tolerant

step_ms: null
cluster:
  time_scale: null
  quick_relay: false
hostfile: null
dry_run: false
net:
  mbps: null
  duplex: full
  medium: switched
  latency_ms: 0
  delay_ms: 0
  sends: serial
  loss: 0
  changes: []
  interface: null
  subnet: null
