"""Inputs that are worked out where an ntuple has only their ingredients."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]


@dataclass(frozen=True)
class Recipe:
    """A function of some variables. A candidate's own values come repeated for each of its constituents."""

    ingredients: tuple[str, ...]
    combine: Callable[..., Values] = lambda values: values


def delta_phi(phi: Values, axis: Values) -> Values:
    delta = phi - axis
    turn = np.float32(2 * np.pi)
    # A sentinel must not come out as an ordinary angle.
    return np.where(np.maximum(abs(phi), abs(axis)) <= turn, delta - turn * np.rint(delta / turn), np.nan)


def _angles(group: str) -> dict[str, tuple[Recipe, ...]]:
    return {
        f"{group}.dEta": (Recipe((f"{group}.eta", "TauJets.eta"), np.subtract),),
        f"{group}.dPhi": (Recipe((f"{group}.phi", "TauJets.phi"), delta_phi),),
    }


def _hits_plus_dead(detector: str) -> dict[str, tuple[Recipe, ...]]:
    hits, dead = f"TauTracks.n{detector}Hits", f"TauTracks.n{detector}DeadSensors"
    return {f"{hits}PlusDeadSensors": (Recipe((hits, dead), np.add), Recipe((hits,)))}


# Best first. The 2018 ntuples have only the plain hit counts, which differ from the trigger's on the few
# tracks that cross a dead sensor.
RECIPES: dict[str, tuple[Recipe, ...]] = {
    **_angles("TauTracks"),
    **_angles("TauClusters"),
    **_hits_plus_dead("Pixel"),
    **_hits_plus_dead("SCT"),
    "TauTracks.nIBLHitsAndExp": (
        Recipe(
            ("TauTracks.nInnermostPixelHits", "TauTracks.expectInnermostPixelLayerHit"),
            lambda hits, expected: np.where(expected == 0, np.float32(1), hits),
        ),
        Recipe(("TauTracks.nInnermostPixelHits",)),
    ),
    "TauClusters.et": (Recipe(("TauClusters.e", "TauClusters.eta"), lambda e, eta: e / np.cosh(eta)),),
    "TauJets.absipSigLeadTrk": (Recipe(("TauJets.ipSigLeadTrk",), np.abs),),
}


def choose(variables: Iterable[str], has: Callable[[str], bool]) -> dict[str, Recipe]:
    """Decide how to get each variable from a source that `has` some of them.

    A variable that can be neither found nor derived gets the recipe "read it", so that whoever reads names
    it among the missing.
    """
    chosen = {}
    for variable in variables:
        options = (Recipe((variable,)), *RECIPES.get(variable, ()))
        chosen[variable] = next((way for way in options if all(map(has, way.ingredients))), options[0])
    return chosen


def ingredients(recipes: Iterable[Recipe]) -> list[str]:
    """Return each variable that the recipes use, once."""
    return list(dict.fromkeys(name for recipe in recipes for name in recipe.ingredients))
