defaults:
  - schema
  - data: synthetic
  - model: pernet
  - optimizer: sgd
  - method: sync
  - cluster: local
  - _self_

dispatch: dynamic         # or static: batches are dealt out beforehand
workers: 2                # under mpirun, the number of ranks less one
epochs: 10
batch_size: 128           # of one worker's job
lr: null                  # 0.01 for SGD, 0.001 for Adam
seed: 0                   # of the first weights and the shuffles
target_accuracy: null     # stop once the global model reaches it, such as 0.97
score_every_epochs: null  # 1, or 0.1 with a target
checkpoint_seconds: 15
threads: null             # BLAS threads a rank: its share of the machine's cores
out: null                 # the run's folder: a new one under runs/
resume: false             # continue the run in `out`
traceback: false          # show where an error arose
