"""Our own jet ntuple: one entry an event, with the lists ``Jet_*`` and ``Track_*``."""

import awkward as ak
import numpy as np

from flavtag.events import Events, Integers
from flavtag.layout import BEAM_SPOT, HITS, IONISATION, from_awkward, to_awkward
from samples.io.column import Column
from samples.io.fields import Field
from samples.io.reader import Chunk
from samples.io.sources import naming
from samples.jets.field import missing_field
from samples.jets.quantities import COVARIANCE, HELIX, MOMENTUM
from samples.jets.settings import InputSettings

TREE = "events"

_FIELD = Field("bField", ("magFieldBz",), required=False)
TRUE_PT = Field("Jet_truePt", ("Jet_genPt",), "GeV", required=False)
_NEUTRALS = (
    *(
        Field(f"Neutral_{axis}", unit="GeV", typical=(0.005, 50.0), required=False)
        for axis in ("px", "py", "pz")
    ),
    *(Field(f"Neutral_{name}", required=False, dtype=np.int32) for name in ("jet", "hadron")),
)
FIELDS = (
    *_NEUTRALS,
    _FIELD,
    *(Field(f"BeamSpot_{name}", unit="mm", required=False) for name in BEAM_SPOT),
    Field("PV_z", unit="mm", required=False),
    *MOMENTUM,
    Field("Jet_flavour", ("Jet_flavor",), required=False, dtype=np.int32),
    Field("Jet_parton", required=False, dtype=np.int32),
    Field("Track_jet", dtype=np.int32),
    Field("Track_charge", dtype=np.int32),
    *HELIX,
    *COVARIANCE,
    *(Field(f"Track_{name}", required=False, dtype=np.int32) for name in (*HITS, "lepton")),
    Field(f"Track_{IONISATION[0]}", ("Track_ionization", "Track_dNdx", "Track_dEdx"), required=False),
    Field(
        f"Track_{IONISATION[1]}",
        ("Track_ionizationError", "Track_dNdxError", "Track_dEdxError"),
        required=False,
    ),
    Field("Track_time", required=False),
    Field("Track_path", unit="mm", required=False),
)


def read(chunk: Chunk, settings: InputSettings, neutrals: bool) -> Events:
    """The events of a chunk."""
    columns = chunk.read([field for field in FIELDS if neutrals or field not in _NEUTRALS])
    if (field := columns.get(_FIELD.name)) is not None and field.values.shape == (len(chunk),):
        columns[_FIELD.name] = Column(field.values)
    elif settings.field is None:
        raise missing_field(chunk.source.path, f"there is no branch {_FIELD.name} with one value an event")
    array = ak.Array({name: column.awkward() for name, column in columns.items()})
    with naming(chunk.source.path):
        return from_awkward(array, settings.field)


def branches(events: Events, numbers: Integers) -> dict[str, Integers | ak.Array]:
    """What to append to a tree that was opened with the separator ``_``, given the events' numbers."""
    array = to_awkward(events)
    lists = {
        group: ak.zip(
            {name.partition("_")[2]: array[name] for name in array.fields if name.startswith(group)}
        )
        for group in ("Jet", "Track", "Neutral")
        if group != "Neutral" or events.neutrals is not None
    }
    return {"event": numbers, _FIELD.name: array[_FIELD.name], **lists}
