"""The pT of the generator's jets, against which a trigger's turn-on is shown."""

import numpy as np

from flavtag.directions import nearest_jet
from flavtag.events import Floats, Jets
from nn_core.errors import InputError
from samples.io.fields import Field
from samples.io.reader import Chunk
from samples.jets import delphes
from samples.jets.ntuple import TRUE_PT

_SAME_JET = 0.3  # radians


def read_true_pt(chunk: Chunk, jets: Jets) -> Floats | None:
    """In GeV, from ``Jet_truePt`` or from Delphes's nearest ``GenJet``; NaN for a jet that has none."""
    if column := chunk.read([TRUE_PT]).get(TRUE_PT.name):
        if column.values.shape != (len(jets),):
            raise InputError(f"{chunk.source.path}: {TRUE_PT.name} has not one value for each jet.")
        return np.where(column.values > 0, column.values, np.nan)
    fields = [Field(f"GenJet.{name}") for name in ("PT", "Eta", "Phi", "Mass")]
    if not all(map(chunk.has, fields)):
        return None
    true = delphes.jets_of({name.partition(".")[2]: column for name, column in chunk.read(fields).items()})
    nearest, angle = nearest_jet(true, jets.event, jets.momentum[:, :3])
    return np.where(angle < _SAME_JET, np.append(np.hypot(*true.momentum[:, :2].T), np.nan)[nearest], np.nan)
