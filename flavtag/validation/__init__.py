"""Purity and efficiency, and the comparison of two samples stage by stage."""
