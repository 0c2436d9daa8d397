"""What a user can say about jet files."""

from pydantic import Field

from nn_core.settings import Strict

MAX_FIELD = 12.0
"""In tesla: far above any collider's solenoid."""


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
