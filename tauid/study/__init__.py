"""Trigger studies: the efficiencies and rates of chains, from histograms that add up over chunks."""
