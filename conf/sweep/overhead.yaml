# Figure 15: what training costs sysbench and iperf3, beside a worker and beside a leader
# Assumed: async, and the sizes between 1 and 8. The large batch stands in for a slower board.
labels: [node, seconds, alone_seconds, repeats]
settings: {cluster: testbed, net.mbps: 100, net.duplex: half, method: async}

quick:
  beside: &beside
    procedure: overhead
    settings: {seconds: 3, alone_seconds: 1, repeats: 3}
    cases:
      worker: {node: worker, workers: 1, grid: {batch_size: [128, 6656]}}
      leader: {node: leader, grid: {workers: [1, 2, 4, 8]}}

paper:
  beside:
    <<: *beside
    settings: {seconds: 10, alone_seconds: 5, repeats: 5}

toy:
  beside:
    procedure: overhead
    settings: {model: mlp, node: worker, workers: 1, seconds: 1, alone_seconds: 1, repeats: 1}
