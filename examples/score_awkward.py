"""Score taus in your own uproot and awkward script, and use the result as one more column.

python examples/score_awkward.py MODEL.onnx FILE.root:TREE...
"""

import sys

import awkward as ak
import uproot

from tauid import Identifier


def count_medium_taus(model: str, files: list[str]) -> tuple[int, int]:
    """How many central candidates there are, and how many of them pass the medium working point."""
    identify = Identifier.load(model)
    central = medium = 0
    for taus in uproot.iterate(files, filter_name="Tau*", step_size=50_000):
        taus = taus[abs(taus["TauJets.eta"]) < 1.37]  # A selection needs no copy and no padding.
        taus["id"] = identify(taus)
        central += len(taus)
        medium += int(ak.sum(taus.id.pass_medium))
    return central, medium


if __name__ == "__main__":
    central, medium = count_medium_taus(sys.argv[1], sys.argv[2:])
    print(f"{medium} of {central} central candidates pass the medium working point")
