"""Runs side by side: seeds in groups, their curves, and a table for a paper."""
