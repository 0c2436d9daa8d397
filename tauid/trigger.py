"""The tau trigger in one object: the energy scale, the identifier and the chains."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.stats.values import require_possible
from tauid.candidates import Candidates
from tauid.chains import PRESETS, Chain, Doubles, Taus
from tauid.domains import domain
from tauid.energy_scale import EnergyScale
from tauid.identifier import Identifier
from tauid.layout import PRONGS, PT, SCALARS, name_of
from tauid.records import from_awkward

ISOLATION_TRACKS = "TauJets.nTracksIsolation"


def isolation_tracks(candidates: Candidates) -> NDArray[np.float32]:
    """Their number, or NaN where that is impossible: a sentinel would pass the cut."""
    counts, possible = candidates.columns[ISOLATION_TRACKS], domain(SCALARS, name_of(ISOLATION_TRACKS))
    require_possible(
        ISOLATION_TRACKS, counts[~np.isnan(candidates.columns[PT])], possible, "Mend the branch."
    )
    return np.where(possible.allows(counts), counts, np.float32(np.nan))


@dataclass(frozen=True)
class Trigger:
    """Decides on events. It pickles, and threads may share it.

    Parameters
    ----------
    chains : by name; by default tau25, tau35, tau160 and tau35_tau25
    energy_scale : without one, the thresholds apply to the candidates' own ``pt``
    """

    identifier: Identifier
    chains: Mapping[str, Chain] = field(default_factory=PRESETS.copy)
    energy_scale: EnergyScale | None = None

    def __post_init__(self) -> None:
        if not self.identifier.card.efficiencies:
            raise InputError("this model gives raw scores and has no working points, which a chain needs.")

    @property
    def variables(self) -> list[str]:
        """What is needed of each candidate, by ATLAS's branch names."""
        calibration = self.energy_scale.variables if self.energy_scale else []
        cuts = [variable for chain in self.chains.values() for variable in chain.variables]
        return list(dict.fromkeys([*self.identifier.variables, *calibration, *cuts, ISOLATION_TRACKS]))

    def __call__(self, events: ak.Array) -> ak.Array:
        """Return a record for each event, with a boolean for each chain.

        Parameters
        ----------
        events : each a list of candidates, in any form that `Identifier` takes. Given a flat array of
            candidates, each counts as an event.
        """
        candidates = from_awkward(ak.Array(events), self.variables, (), self.identifier.check_units)
        taus, card = self.taus(candidates), self.identifier.card
        return ak.zip(
            {
                name: chain.fires(
                    taus.pt, chain.margin(taus, card) > 1, candidates.entry, len(events), candidates.columns
                )
                for name, chain in self.chains.items()
            }
        )

    def calibrated_pt(self, candidates: Candidates) -> Doubles:
        """Return the pT that the thresholds apply to, in GeV."""
        pt = self.energy_scale(candidates) if self.energy_scale else candidates.columns[PT]
        return np.where(np.isfinite(pt), pt.astype(np.float64) / 1000, np.nan)

    def taus(self, candidates: Candidates) -> Taus:
        """Calibrate and score flat columns."""
        columns, scores = candidates.columns, self.identifier.scores(candidates)
        tracks = columns[PRONGS], isolation_tracks(candidates)
        return Taus(self.calibrated_pt(candidates), *tracks, scores["flat_score"], scores["far_out"])
