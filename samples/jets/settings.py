"""What a user can say about jet files."""

from pydantic import Field

from flavtag.checks import MAX_FIELD
from nn_core.settings import Strict


class InputSettings(Strict):
    """None of these is needed for a file with the usual names."""

    field: float | None = Field(default=None, gt=0, le=MAX_FIELD)
    """In tesla. Takes the place of the field that the file stores or implies."""
    jets: str | None = None
    """The jet collection of a Delphes or EDM4hep file."""
    tracks: str | None = None
    """The track collection of a Delphes or EDM4hep file."""
    particles: str | None = None
    """The reconstructed particles of an EDM4hep file, which the jets are made of."""
    cluster: int | None = Field(default=None, ge=1, le=100)
    """Make this many Durham jets of each event, without its isolated leptons, in place of the file's."""
    leptons: bool = True
    """Whether to believe the file's lepton identity."""
    ionisation: bool = True
    """Whether to read each track's dN/dx or dE/dx, if the file has it."""
    time: bool = True
    """Whether to read each track's time of flight, if the file has it."""
