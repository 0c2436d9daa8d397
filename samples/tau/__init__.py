"""Tau candidates from ntuples and from Delphes."""
