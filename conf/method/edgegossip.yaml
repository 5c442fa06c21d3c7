# GoSGD in which a slow peer trains only its most useful entries, to keep up
defaults: [gosgd, _self_]

name: edgegossip
balance: true
selection: points     # or random, which is the baseline
pipeline: svd_kmeans  # or isvd_lsh, hash_kmeans
aggregation_ratio: 10
