"""Sweeps: many runs from one YAML file, kept in a cache and gathered in one table."""

from eddl.sweep.table import load

__all__ = ["load"]
