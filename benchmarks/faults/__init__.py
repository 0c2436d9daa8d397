"""Faults planted in real histograms, and the share that each method finds at equal loss."""
