"""Tau candidates: from ntuples, from Delphes, and from our own simulation."""
