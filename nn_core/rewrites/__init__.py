"""Rewrites that make a graph cheaper to run. Each is the same on every host."""
