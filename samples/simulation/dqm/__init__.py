"""Runs of a toy detector, with faults. `runs` makes them."""
