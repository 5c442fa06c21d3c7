"""The figures of each built-in sweep, as `FIGURE` and `FIGURES` in the module of its name."""
