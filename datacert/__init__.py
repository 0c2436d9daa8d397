"""Data certification: histograms, lumisection sets and the two certification steps."""

from datacert.certifier import Certifier
from datacert.conditions import Conditions, Luminosity, RunTable
from datacert.histograms import Axis, Binning, Histograms
from datacert.lumiset import LumiSet
from datacert.verdicts import Cause, Status, Verdicts

__all__ = [
    "Axis", "Binning", "Cause", "Certifier", "Conditions", "Histograms", "LumiSet", "Luminosity", "RunTable",
    "Status", "Verdicts",
]  # fmt: skip
