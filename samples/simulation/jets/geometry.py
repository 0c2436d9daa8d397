"""A tracker as a geometry file describes it. Lengths are in mm."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from flavtag.checks import MAX_FIELD
from flavtag.events import GEV_PER_TESLA_MM
from nn_core.settings import Strict
from samples.simulation.jets.detector import SURFACE

Kind = Literal["vertex", "forward", "gas", "silicon", "passive"]
"""In the order of the kinds of `detector`."""
Length = Annotated[float, Field(gt=0, le=20_000)]
Small = Annotated[float, Field(ge=-1, le=1)]
Resolution = Annotated[float, Field(ge=1e-4, le=100)]

_MOST_SURFACES = 200
# A beam pipe is wider than this, and a tracker given in cm or m is not.
_LEAST_RADIUS = 5


class _Layer(Strict):
    kind: Kind
    material: float = Field(ge=1e-6, le=1)
    """In radiation lengths, at normal incidence."""
    resolution: tuple[Resolution, Resolution] | None = None
    """In r-phi, and in z for a cylinder or in radius for a disk."""
    rows: int = Field(default=1, ge=1, le=1000)
    """So many measurements of that resolution are taken together."""
    background: NonNegativeFloat = 0
    """Hits from the beams in each mm^2 of a vertex layer in the barrel."""
    shift: tuple[Small, Small, Small] = (0, 0, 0)
    rotation: float = Field(default=0, ge=-0.01, le=0.01)
    """Misalignment, which tracking does not know of: in x, y and z, and about the beam in radians."""

    @model_validator(mode="after")
    def _measures_unless_passive(self) -> Self:
        if (self.resolution is None) != (self.kind == "passive"):
            raise ValueError("a layer has a resolution unless it is passive")
        return self

    def _surface(
        self, is_disk: bool, place: float, extent: tuple[float, float], field: float
    ) -> tuple[Any, ...]:
        errors = (error / math.sqrt(self.rows) for error in self.resolution or (0, 0))
        return (
            *(get_args(Kind).index(self.kind), is_disk, place, *extent, self.material, *errors),
            *(self.rows, self.background, self.shift, self.rotation, GEV_PER_TESLA_MM * field),
        )


class Cylinders(_Layer):
    """One layer at each radius."""

    radii: tuple[Annotated[Length, Field(ge=_LEAST_RADIUS)], ...]
    half_length: Length


class Disks(_Layer):
    """One on each side, from the first radius to the second."""

    z: Length
    radii: tuple[Length, Length]

    @model_validator(mode="after")
    def _has_an_area(self) -> Self:
        if self.radii[0] >= self.radii[1]:
            raise ValueError("a disk's radii are its inner one and then its outer one")
        return self


class Geometry(Strict):
    """A solenoid's field in tesla, the widths of the beam spot, and the layers in any order."""

    field: float = Field(ge=0.1, le=MAX_FIELD)
    beam_spot: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0, 0, 0)
    barrel: tuple[Cylinders, ...]
    disks: tuple[Disks, ...] = ()

    @model_validator(mode="after")
    def _can_track(self) -> Self:
        radii = [radius for layer in self.barrel for radius in layer.radii]
        if len(set(radii)) < len(radii) or len(radii) + len(self.disks) > _MOST_SURFACES:
            raise ValueError(f"the barrel's radii must all differ, and there can be {_MOST_SURFACES} layers")
        if sum(len(layer.radii) for layer in self.barrel if layer.resolution) < 3:
            raise ValueError("a track needs three measuring layers in the barrel")
        return self

    @cached_property
    def surfaces(self) -> Any:
        """Of dtype `SURFACE`: the cylinders from the inside out, then the disks likewise."""
        rows = [c._surface(False, r, (0, c.half_length), self.field) for c in self.barrel for r in c.radii]
        rows += [disk._surface(True, disk.z, disk.radii, self.field) for disk in self.disks]
        return np.array(sorted(rows, key=lambda row: row[1:3]), SURFACE)
