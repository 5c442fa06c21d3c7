"""The sections of docs/performance.md, with a module for each group of benchmarks."""
