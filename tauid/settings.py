"""What can be chosen about a tau identifier: its variables, its networks and its working points."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nn_core.settings import Strict
from tauid.layout import CLUSTERS, LEADING, PILEUP, PRONGS, PT, SCALARS, TRACKS, ProngClass, name_of
from tauid.working_points import PRESETS, Efficiencies

Names = tuple[str, ...]
Widths = tuple[Annotated[int, Field(ge=1, le=4096)], ...]
SomeWidths = Annotated[Widths, Field(min_length=1)]

_HITS = ("nIBLHitsAndExp", "nPixelHitsPlusDeadSensors", "nSCTHitsPlusDeadSensors")
_MOMENTS = ("SECOND_R", "SECOND_LAMBDA", "CENTER_LAMBDA")
_LEFT_OUT = {"atlas": (), "atlas2018": ("ChPiEMEOverCaloEME",), "delphes": _HITS + _MOMENTS}

_ANY_PRONGS = ("centFrac", "SumPtTrkFrac", "ptRatioEflowApprox", "mEflowApprox", "pt")
_WITH_TRACKS = (*_ANY_PRONGS, "etOverPtLeadTrk", "dRmax", "EMPOverTrkSysP")
_NETWORK_SCALARS: dict[ProngClass, Names] = {
    "0p": _ANY_PRONGS,
    "1p": (*_WITH_TRACKS, "absipSigLeadTrk"),
    "mp": (*_WITH_TRACKS, "trFlightPathSig", "massTrkSys"),
}
_BOTH_FORESTS = (
    "centFrac", "etOverPtLeadTrk", "innerTrkAvgDist", "ChPiEMEOverCaloEME", "EMPOverTrkSysP",
    "ptRatioEflowApprox",
)  # fmt: skip
_BDT: dict[ProngClass, Names] = {
    "1p": (*_BOTH_FORESTS, "absipSigLeadTrk", "SumPtTrkFrac"),
    "mp": (*_BOTH_FORESTS, "dRmax", "trFlightPathSig", "massTrkSys", "mEflowApprox"),
}


class Variables(Strict):
    """The inputs, by their names in ATLAS's ntuples. A name that ATLAS does not use is only standardised."""

    preset: Literal["atlas", "atlas2018", "delphes"] = Field(
        default="atlas",
        description="`atlas2018` lacks `ChPiEMEOverCaloEME`; `delphes` lacks hit counts and moments",
    )
    without: Names = Field(
        default=(), description="names to leave out everywhere; `mu` turns off flattening in pile-up"
    )
    tracks: Names = Field(
        default=("pt", "ptJetSeed", "d0", "z0sinThetaTJVA", "dEta", "dPhi", *_HITS),
        description="of each track; any branch may be named",
    )
    clusters: Names = Field(
        default=("et", "ptJetSeed", "dEta", "dPhi", *_MOMENTS),
        description="of each cluster; empty for files without clusters",
    )
    more: Names = Field(default=(), description="high-level variables to add to every network, such as `eta`")
    scalars: dict[ProngClass, Names] = Field(default={}, description="to replace a network's list")
    bdt: dict[Literal["1p", "mp"], Names] = Field(default={}, description="to replace a forest's list")
    max_tracks: int = Field(default=10, ge=1, le=1000, description="the hardest are used")
    max_clusters: int = Field(default=6, ge=1, le=1000, description="the hardest are used")

    def _kept(self, names: Names) -> Names:
        return tuple(name for name in names if name not in (*self.without, *_LEFT_OUT[self.preset]))

    @property
    def groups(self) -> Names:
        """Of constituents: the tracks and, unless their list is empty, the clusters."""
        return (TRACKS, CLUSTERS) if self.clusters else (TRACKS,)

    def of_constituents(self, group: str) -> Names:
        """The inputs of each track or cluster."""
        return self._kept({TRACKS: self.tracks, CLUSTERS: self.clusters}[group])

    def of_network(self, prongs: ProngClass) -> Names:
        """The high-level inputs of one network."""
        return self._kept(
            tuple(dict.fromkeys(self.scalars.get(prongs, _NETWORK_SCALARS[prongs]) + self.more))
        )

    def of_forest(self, prongs: ProngClass) -> Names:
        """The inputs of the forest that serves a class."""
        forest: Literal["1p", "mp"] = "mp" if prongs == "mp" else "1p"
        return self._kept(self.bdt.get(forest, _BDT[forest]))

    @property
    def of_flattening(self) -> Names:
        """pT, and the pile-up unless it is left out."""
        return self._kept((name_of(PT), name_of(PILEUP)))

    @model_validator(mode="after")
    def _leave_enough(self) -> Self:
        lists = [*(_NETWORK_SCALARS | self.scalars).values(), *_BDT.values(), *self.bdt.values()]
        known = {name_of(PILEUP), *self.tracks, *self.clusters, *self.more}.union(*lists)
        if unknown := set(self.without) - known:
            raise ValueError(f"{min(unknown)} is not among the variables: {', '.join(sorted(known))}")
        for group in self.groups:
            if name_of(variable := LEADING[group]) not in self.of_constituents(group):
                raise ValueError(f"{variable} is needed, to put the constituents in order")
        if not all(self.of_network(prongs) and self.of_forest(prongs) for prongs in _NETWORK_SCALARS):
            raise ValueError("each network and each forest needs at least one high-level variable")
        return self

    def for_bdt(self) -> Names:
        """All that is read when the BDT decides, as variables such as ``TauJets.pt``."""
        names = (*self.of_flattening, name_of(PRONGS), *self.of_forest("1p"), *self.of_forest("mp"))
        return tuple(f"{SCALARS}.{name}" for name in dict.fromkeys(names))


class Architecture(Strict):
    """The layers of the networks. For ``rnn`` the defaults are ATLAS's sizes, and setting one chooses it."""

    kind: Literal["pooled", "rnn", "deepset", "none"] = Field(
        default="pooled",
        description="`rnn` is ATLAS's design, `deepset` that with sums for LSTMs; `none` trains only the BDT",
    )
    width: int = Field(
        default=48, ge=1, le=4096, description="of the pooled network's layers on constituents"
    )
    cell: Literal["tanh", "atlas"] = Field(default="atlas", description="atlas is ReLU with hard sigmoids")
    shared: Widths = Field(default=(32, 32), description="dense layers on each track or cluster")
    track_lstm: SomeWidths = Field(default=(32, 32), description="widths of the LSTMs on tracks")
    cluster_lstm: SomeWidths = Field(default=(24, 24), description="widths of the LSTMs on clusters")
    summed: SomeWidths = Field(default=(48,), description="the deep set's dense layers in place of the LSTMs")
    scalar: Widths = Field(
        default=(128, 128, 16), description="dense layers on the high-level variables, in `rnn` and `deepset`"
    )
    head: Widths = Field(default=(64, 32), description="dense layers before the output")

    @model_validator(mode="before")
    @classmethod
    def _a_setting_of_atlas_chooses_its_network(cls, given: object) -> object:
        if isinstance(given, dict) and given.keys() & {
            "cell",
            "shared",
            "track_lstm",
            "cluster_lstm",
            "scalar",
        }:
            return {"kind": "rnn"} | given
        return given


class WorkingPoints(Strict):
    """Signal efficiencies: very loose, loose, medium and tight."""

    preset: Literal["trigger", "offline"] = Field(
        default="trigger", description="the efficiencies of ATLAS's trigger, or of its offline identification"
    )
    efficiencies: dict[ProngClass, Efficiencies] = Field(
        default={}, description="four fractions, loosest first, to replace a class's"
    )

    def of(self, prongs: ProngClass) -> Efficiencies:
        """The four efficiencies of a class."""
        return self.efficiencies.get(prongs, PRESETS[self.preset][prongs])

    @model_validator(mode="after")
    def _fall(self) -> Self:
        for given in self.efficiencies.values():
            if not 0.999 >= given[0] >= given[1] >= given[2] >= given[3] >= 0.001:
                raise ValueError("efficiencies are fractions from 0.001 to 0.999, the loosest first")
        return self
