"""The files of per-lumisection DQM histograms, and what goes with them."""
