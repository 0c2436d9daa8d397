"""A coffea processor that histograms the pT of identified taus.

    python examples/coffea_processor.py MODEL.onnx FILE.root...

The identifier pickles, so it travels to any executor's workers as an ordinary attribute. It touches only
the fields that the model uses, so coffea reads no others.
"""

import sys

import awkward as ak
import hist
from coffea import processor
from coffea.nanoevents import BaseSchema

from tauid import Identifier


class TauSpectrum(processor.ProcessorABC):
    def __init__(self, model: str) -> None:
        self.identify = Identifier.load(model)

    def process(self, taus: ak.Array) -> dict[str, hist.Hist]:
        spectrum = hist.Hist.new.Bool(name="medium").Log(20, 20, 500, name="pt", label="pT [GeV]").Weight()
        spectrum.fill(
            medium=self.identify(taus).pass_medium,
            pt=taus["TauJets.pt"] / 1000,
            weight=taus["TauJets.mcEventWeight"],
        )
        return {taus.metadata["dataset"]: spectrum}

    def postprocess(self, accumulator: dict[str, hist.Hist]) -> None:
        pass


def spectrum(model: str, files: list[str], executor: processor.executor.ExecutorBase) -> hist.Hist:
    """Run the processor over the trees called ``tree``."""
    run = processor.Runner(executor, schema=BaseSchema, chunksize=50_000)
    return run({"taus": {"files": dict.fromkeys(files, "tree")}}, TauSpectrum(model))["taus"]


if __name__ == "__main__":
    result = spectrum(sys.argv[1], sys.argv[2:], processor.FuturesExecutor(workers=2))
    print(result[{"medium": True}])
