"""Efficiency and rejection of an identifier, from histograms that add up over chunks."""
