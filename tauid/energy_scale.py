"""The tau energy scale: a small regression from the calorimeter's pT to the visible tau's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
from numpy.typing import NDArray

import nn_core
from nn_core import Model, Output, ops
from nn_core.errors import naming_model
from nn_core.metadata import Metadata
from nn_core.stats.requirements import guarded
from tauid.candidates import Candidates
from tauid.domains import presumed_sentinels, requirement
from tauid.features import FEATURES, Features
from tauid.layout import CLASSES, INPUT_NAMES, SCALARS, unit_of

_LOG = ops.Column(0, function="log10")
#: The inputs and their transforms. All but the first are optional. The ratios of track to calorimeter
#: energy matter most: they let the tracker's better resolution in.
INPUTS = {
    "pt": _LOG,
    "ptJetSeed": _LOG,
    "eta": ops.Column(0, absolute=True),
    "mu": ops.Column(0),
    "nTracks": ops.Column(0, high=4),
    **{
        name: FEATURES[SCALARS][name].column
        for name in (
            "centFrac", "etOverPtLeadTrk", "innerTrkAvgDist", "ChPiEMEOverCaloEME", "EMPOverTrkSysP",
            "ptRatioEflowApprox", "mEflowApprox",
        )
    },
}  # fmt: skip

_HIDDEN = (32, 32)
# Jets are calibrated too, and lie outside the taus that the regression saw. This bounds log(correction).
_LARGEST_CORRECTION = 0.7


def regression(names: Sequence[str], sample: NDArray[np.float32]) -> ops.Node:
    """The untrained graph for log(true pT / pT), with its inputs standardised on ``sample``, shape (n, F)."""
    variables = tuple(ops.Variable(name, unit_of(f"{SCALARS}.{name}")) for name in names)
    columns = tuple(replace(INPUTS[name], source=index) for index, name in enumerate(names))
    transform = ops.Transform(ops.Input(INPUT_NAMES[SCALARS], variables), columns)
    features = Features({SCALARS: transform}, {SCALARS: tuple(names)}).scaled({INPUT_NAMES[SCALARS]: sample})
    x: ops.Node = features.nodes[SCALARS]
    for width, activation in (*((width, ops.RELU) for width in _HIDDEN), (1, ops.LINEAR)):
        x = ops.Dense.blank(x, width, activation)
    return x


def _where_possible(pt: ops.Node) -> Output:
    (scalar,) = Model({"pt": pt}).inputs.values()
    sentinels = presumed_sentinels(scalar)
    sound = (requirement({SCALARS: scalar}, prongs, scalar.variables, sentinels) for prongs in CLASSES)
    return Output(guarded(pt, *sound), ("pt",))


class ScaleCard(Metadata):
    """Marks a model as an energy scale."""

    KEY, KIND, MADE_BY = "tau_energy_scale", "an energy scale", "hltml tau trigger"


@dataclass(frozen=True)
class EnergyScale:
    """Calibrates candidates. Its model has the input ``scalar`` and the output ``pt``, in MeV."""

    model: Model

    @classmethod
    def of(cls, trained: ops.Node, provenance: object = None) -> "EnergyScale":
        """Complete a trained `regression`."""
        (scalar,) = Model({"correction": trained}).inputs.values()
        bounded = ops.Transform(trained, (ops.Column(0, low=-_LARGEST_CORRECTION, high=_LARGEST_CORRECTION),))
        factor = ops.Activate(bounded, ops.Activation("exp"))
        pt = ops.Arithmetic("multiply", ops.Select(scalar, (scalar.variables.index("pt"),)), factor)
        metadata = ScaleCard().metadata() | {"provenance": provenance}
        return cls(Model({"pt": _where_possible(pt)}, metadata))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "EnergyScale":
        """Read the ``energy_scale.onnx`` that ``hltml tau trigger`` wrote."""
        model = nn_core.load(path)
        with naming_model(path):
            ScaleCard.of(model)
        # Not every stored file has the rule in its graph, and twice does no harm.
        return cls(Model({"pt": _where_possible(model.outputs["pt"].node)}, model.metadata))

    @property
    def variables(self) -> list[str]:
        """What is needed of each candidate, by ATLAS's branch names."""
        return [f"{SCALARS}.{name}" for name in self.model.inputs[INPUT_NAMES[SCALARS]].variables]

    def __call__(self, candidates: Candidates) -> NDArray[np.float32]:
        """Return the calibrated pT in MeV, shape (n,); NaN where an input is impossible."""
        return np.asarray(self.model(candidates.inputs(self.model.inputs))["pt"][:, 0])
