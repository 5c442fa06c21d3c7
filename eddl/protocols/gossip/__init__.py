"""GoSGD and EdgeGossip: peers that keep their data, and have no leader."""
