# One step a round, on the mean of all workers' gradients
name: sync
aggregation: sync
