# Rounds in which each value's largest and smallest quarter is left out of the mean
aggregation: trimmed_mean:TrimmedMean
aggregation_options:
  trim: 0.25
