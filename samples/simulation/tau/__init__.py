"""Proton collisions in an ATLAS-like tracker and calorimeter. `candidates` runs it."""
