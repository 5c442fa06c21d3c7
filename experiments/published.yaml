# Each table in results/, the commands that make it, and roughly their minutes on 2 cores.
# The commands run from the checkout's root. $EDDL_TEST_DATA is the folder of the real data sets
# (docs/development.md lists them), and $FASHION_MNIST that of Fashion-MNIST.
# With `rerun: false`, verify.py checks only a table's commits.

# The sweeps of the EDDL paper
motivation:
  commands:
    - python experiments/run.py sweep=motivation scale=paper
  minutes: 10
motivation.kronodroid:
  commands:
    - mkdir -p runs && cat "$EDDL_TEST_DATA"/permissions/kronodroid-20??.csv.gz > runs/kronodroid.csv.gz
    - >-
      python experiments/run.py sweep=motivation scale=paper name=kronodroid data=file
      data.path=runs/kronodroid.csv.gz data.label=Categories
      data.columns=ACCEPT_HANDOVER..WRITE_VOICEMAIL
  minutes: 3
generator:
  commands:
    - python experiments/run.py sweep=generator scale=paper
  minutes: 20
batch_time:
  commands:
    - python experiments/run.py sweep=batch_time scale=paper
    - python experiments/run.py sweep=batch_time scale=whole
  minutes: 20
sync_async:
  commands:
    - python experiments/run.py sweep=sync_async scale=paper
    - python experiments/run.py sweep=sync_async scale=whole
  minutes: 40
sync_async.mnist:
  commands:
    - >-
      python experiments/run.py sweep=sync_async scale=paper workers=1,4,8,16 seeds=2 model=lenet
      data=mnist data.path="$EDDL_TEST_DATA/mnist" epochs=6 name=mnist
  minutes: 10
sync_async.naticusdroid:
  commands:
    - >-
      python experiments/run.py sweep=sync_async scale=paper workers=1,4,8,16 seeds=2
      data=naticusdroid data.path="$EDDL_TEST_DATA/permissions/naticusdroid.csv.gz" epochs=12
      name=naticusdroid
  minutes: 5
buc:
  commands:
    - python experiments/run.py sweep=buc scale=paper
    - python experiments/run.py sweep=buc scale=whole
  minutes: 20
lrs:
  commands:
    - python experiments/run.py sweep=lrs scale=paper
    - python experiments/run.py sweep=lrs scale=whole
  minutes: 25
static_dynamic:
  commands:
    - python experiments/run.py sweep=static_dynamic scale=paper
    - python experiments/run.py sweep=static_dynamic scale=whole
  minutes: 8
batch_size:
  commands:
    - python experiments/run.py sweep=batch_size scale=paper
    - python experiments/run.py sweep=batch_size scale=whole
  minutes: 20
assumptions:
  commands:
    - python experiments/run.py sweep=assumptions scale=paper
  minutes: 10
overhead:
  commands:
    - python experiments/run.py sweep=overhead
  minutes: 5

# The sweeps of the other papers
adaptive_tau:
  commands:
    - python experiments/run.py sweep=adaptive_tau scale=paper data.path="$EDDL_TEST_DATA/mnist"
  minutes: 5
edgegossip:
  commands:
    - python experiments/run.py sweep=edgegossip scale=paper data.path="$EDDL_TEST_DATA/mnist"
    - python experiments/run.py sweep=edgegossip only=virtual data.path="$EDDL_TEST_DATA/mnist"
    - python experiments/run.py sweep=edgegossip only=wall data.path="$EDDL_TEST_DATA/mnist"
  minutes: 10
edgegossip.fashion:  # method.sampling was chosen on seed 0, so these are other seeds
  commands:
    - >-
      python experiments/run.py sweep=edgegossip scale=paper only=headline seed=1,2,3 name=fashion
      data=fashion_mnist data.path="$FASHION_MNIST" mark=0.86
    - >-
      python experiments/run.py sweep=edgegossip scale=paper only=load seed=1 name=fashion
      data=fashion_mnist data.path="$FASHION_MNIST" mark=0.86
  minutes: 7
edgegossip.cifar10:  # needs PyTorch. AlexNet's dense layers are 512 wide, not 4,096, to save time.
  rerun: false  # A processor's rounding alone moves even the first loss by up to 1%.
  commands:
    - >-
      python experiments/run.py sweep=edgegossip only=headline name=cifar10 data=cifar10
      data.path="$EDDL_TEST_DATA/cifar10/cifar-10-binary-subset.tar.gz" model=alexnet
      model.arguments.hidden=512 optimizer=adam lr=0.0005 step_ms=1000 epochs=5 mark=0.35
  minutes: 8
federated_tables:
  commands:
    - >-
      python experiments/run.py sweep=federated_tables scale=paper only=mcmahan
      data.path="$EDDL_TEST_DATA/mnist"
    - >-
      python experiments/run.py sweep=federated_tables scale=paper only=niid_bench
      data.path="$FASHION_MNIST"
  minutes: 65

# The sweeps of docs/performance.md
ablation:
  commands:
    - python experiments/run.py sweep=ablation
  minutes: 1
ablation.mnist:
  commands:
    - >-
      python experiments/run.py sweep=ablation data=mnist data.path="$EDDL_TEST_DATA/mnist"
      target_accuracy=0.98 epochs=6 seed=2,3,4 name=mnist
  minutes: 15
ablation.fashion:
  commands:
    - >-
      python experiments/run.py sweep=ablation data=fashion_mnist data.path="$FASHION_MNIST"
      model=lenet target_accuracy=0.89 epochs=5 seed=2,3,4 name=fashion
  minutes: 15
churn:
  commands:
    - python experiments/run.py sweep=churn
  minutes: 5
federated:
  commands:
    - >-
      python experiments/run.py sweep=federated scale=paper data.path="$EDDL_TEST_DATA/mnist"
      only=mnist_dirichlet,mnist_shards,mnist_auto,mnist_fresh
    - >-
      python experiments/run.py sweep=federated scale=paper data.path="$FASHION_MNIST"
      only=fashion_dirichlet,fashion_shards,fashion_iid,fashion_auto,fashion_fresh
  minutes: 50
methods:
  commands:
    - python experiments/run.py sweep=methods
  minutes: 10
leader:
  commands:
    - python experiments/run.py sweep=leader scale=paper
  minutes: 3
synchrony:
  commands:
    - python experiments/run.py sweep=synchrony scale=paper
  minutes: 3

# The race against the peers. Both races read peers_tuning_best.
peers_tuning: &tuning
  commands:
    - cd experiments && python -m peers.tune "$EDDL_TEST_DATA" "$FASHION_MNIST" --repeat
    - cd experiments && python -m peers.tune "$EDDL_TEST_DATA" "$FASHION_MNIST"
  minutes: 300  # for the first command. The second goes on until every search has settled.
peers_tuning_best: *tuning
race_boards: &race_boards
  commands:
    - python experiments/race_boards.py "$EDDL_TEST_DATA" "$FASHION_MNIST" auto powersgd_fp16 diloco
    - python plots/time_to_target.py
  minutes: 95
race_boards_curves: *race_boards
race: &race
  commands:
    - &fast_mkl mkdir -p runs && echo 'int mkl_serv_intel_cpu_true() { return 1; }' | cc -shared -xc - -o runs/mkl.so
    - LD_PRELOAD="$PWD/runs/mkl.so" python experiments/race.py "$EDDL_TEST_DATA/mnist" unpaced simulated
    - python plots/accuracy_time.py
  minutes: 25
race_curves: *race

# The other benchmarks
auto_on_boards:
  commands:
    - python experiments/baseline.py "$EDDL_TEST_DATA" "$FASHION_MNIST"
  minutes: 12
no_harm:  # needs scikit-learn
  commands:
    - python experiments/no_harm.py "$EDDL_TEST_DATA"
  minutes: 8
tables:  # needs scikit-learn, pyreadr and apt
  commands:
    - >-
      mkdir -p runs/tables && cd runs/tables && apt-get download weka r-cran-mlbench &&
      for each in *.deb; do dpkg -x "$each" .; done
    - python experiments/tables.py runs/tables
  minutes: 15
tasks:  # needs huggingface_hub
  commands:
    - >-
      python experiments/tasks.py "$EDDL_TEST_DATA/spoken-digits/recordings.tar.gz"
      "$EDDL_TEST_DATA/cifar10/cifar-10-binary-subset.tar.gz"
  minutes: 9
step_time:
  commands:
    - *fast_mkl
    - LD_PRELOAD="$PWD/runs/mkl.so" python experiments/step_time.py
  minutes: 1
footprint:
  commands:
    - >-
      python experiments/footprint.py "$EDDL_TEST_DATA/mnist"
      "$EDDL_TEST_DATA/permissions/naticusdroid.csv.gz"
  minutes: 2
long_runs:
  commands:
    - python experiments/long_runs.py
  minutes: 20
import_table:
  commands:
    - python experiments/import_table.py
  minutes: 2
faults:  # needs Debian's MPICH and Open MPI 4.1
  commands:
    - python experiments/faults.py "$EDDL_TEST_DATA/permissions/naticusdroid.csv.gz"
  minutes: 45
kills:
  commands:
    - python experiments/kills.py
  minutes: 10
testbed_rates: &testbed
  commands:
    - python experiments/testbed_rates.py
  minutes: 2
testbed_rounds: *testbed
costs:
  commands:
    - python experiments/costs.py
  minutes: 6
calibration:
  commands:
    - python experiments/calibrate.py
  minutes: 10
calibration.rpi4:
  commands:
    - python experiments/calibrate.py rpi4
  minutes: 18
plan_check:
  commands:
    - python experiments/plan_check.py "$EDDL_TEST_DATA/mnist"
  minutes: 3
scaling_saturation:
  commands:
    - python experiments/scaling.py saturation
  minutes: 15
scaling_splitting:
  commands:
    - python experiments/scaling.py splitting
  minutes: 3
scaling_drop:
  commands:
    - python experiments/scaling.py drop
  minutes: 2
scaling_stragglers:
  commands:
    - python experiments/scaling.py stragglers
  minutes: 3
scaling_accuracy:
  commands:
    - python experiments/scaling.py accuracy
  minutes: 2
scaling_planner:
  commands:
    - python experiments/scaling.py planner
  minutes: 10
scaling_campus:
  commands:
    - python experiments/scaling.py campus
  minutes: 4
