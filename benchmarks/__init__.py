"""Timings and evidence, each beside its peer. Run them from a checkout: ``python -m benchmarks``."""
