"""Our own simulated samples: tau candidates, jets and DQM histograms."""
