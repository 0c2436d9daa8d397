"""A run's cells, summed over one lumisection, a stretch, and all between two lasting changes.

Stretches and steps of every length and position compete, and the most significant is taken first. A stretch
is then left out of all sums, and a step splits the run, so that no fault becomes another's reference. What
remains is compared with the sound part of its own run, where the drift between runs cancels, and each part
with the good runs of training.
"""

from datacert.scan.run import scan
from datacert.scan.state import EDGE, SCALES, WHOLE_RUN, Packed, Scanned

__all__ = ["EDGE", "SCALES", "WHOLE_RUN", "Packed", "Scanned", "scan"]
