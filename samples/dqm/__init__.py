"""Per-lumisection DQM histograms and what goes with them: reading their files, and simulating them."""
