# Sync's steps, summed by ring all-reduce and not by a leader
protocol: ring:Ring
