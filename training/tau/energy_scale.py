"""Fit the tau energy scale."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from tauid.energy_scale import EnergyScale, regression
from tauid.layout import INPUT_NAMES, SCALARS
from training.examples import Examples
from training.loop import fit
from training.provenance import provenance
from training.settings import Progress, TrainingSettings

_EVERY_FIFTH = 5
# Beyond this in log(pT) the loss is linear, so that the fit follows the peak and not the tails.
_QUADRATIC_WITHIN = 0.03


def _loss(outputs: Tensor, targets: Tensor) -> Tensor:
    return functional.smooth_l1_loss(outputs[:, 0], targets, reduction="none", beta=_QUADRATIC_WITHIN)


def fit_energy_scale(
    names: Sequence[str],
    values: NDArray[np.float32],
    true_pt: NDArray[np.float32],
    settings: TrainingSettings,
    progress: Callable[[Progress], None] | None = None,
) -> EnergyScale:
    """Regress the true visible pT, shape (n,), on the finite ``values`` of true taus, shape (n, F).

    Event weights are left out: a calibration should hold at every pT, not only where the spectrum peaks.
    """
    inputs = {INPUT_NAMES[SCALARS]: values}
    targets = np.log(true_pt / values[:, names.index("pt")])
    validates = np.arange(len(values)) % _EVERY_FIFTH == 0
    train, validation = (Examples(inputs, targets, rows=rows) for rows in (~validates, validates))
    fitted = fit(regression(names, values), train, validation, _loss, settings, progress=progress)
    return EnergyScale.of(fitted.graph, provenance(settings, settings.seed))
