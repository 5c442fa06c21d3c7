# Figure 11: the bandwidth usage coefficient (BUC) by cluster size, and the size that saturates the leader
# These are the runs of batch_time, and the sizes around the peak.
defaults: [batch_time, _self_]

quick:
  peak:
    settings: {cluster: testbed, stop_after_jobs: 3, net.mbps: 100}
    grid: {method: [sync, async], workers: [3, 5]}
