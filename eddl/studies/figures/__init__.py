"""The figure of each built-in sweep, as `FIGURE` in the module of its name."""
