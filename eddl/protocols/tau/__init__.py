"""Adaptive aggregation: rounds of τ local steps on data that stays on its node."""
