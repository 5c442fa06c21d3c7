# Peers keep their data, and push their weights to each other with no leader
name: gosgd
protocol: gossip
gossip_every: step    # or epoch
probability: 0.05     # of a push, after each step
