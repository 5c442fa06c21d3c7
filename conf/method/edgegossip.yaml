# GoSGD in which a slow peer trains only a sample of its rows, drawn by their loss, to keep up
defaults: [gosgd, _self_]

name: edgegossip
balance: true
selection: points       # or random, which is the baseline
sampling: proportional  # or top, which with by_class: false is the paper's rule
pipeline: svd_kmeans    # or isvd_lsh, hash_kmeans
aggregation_ratio: 10
