"""Fit the energy scale on the signal files of a study."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hltml.jobs import Job
from hltml.jobs.epochs import epoch_meter
from nn_core.stats.values import SENTINELS
from samples.tau import ntuple
from samples.tau.labelled import Sample, Selection, read_labelled
from tauid.domains import domain, may_be_undefined
from tauid.energy_scale import INPUTS, EnergyScale
from tauid.layout import SCALARS, TRUE_PT, name_of
from training.settings import TrainingSettings
from training.splits import Part, Split

#: Fewer taus than this calibrate worse than no regression. More than the other number add nothing.
FEWEST_TAUS, MOST_TAUS = 1000, 200_000


def has_truth(signal: Sequence[Sample]) -> bool:
    """Whether all signal files give the true pT."""
    return not any(
        ntuple.is_delphes(chunk := sample.chunk) or ntuple.missing(chunk, [TRUE_PT]) for sample in signal
    )


def calibrate(
    job: Job, samples: Sequence[Sample], split: Split, settings: TrainingSettings
) -> EnergyScale | None:
    """Fit on the validation events of the signal, with the inputs that all files have; None if too few."""
    firsts = [sample.chunk for sample in samples if sample.chunk.start == 0]
    known = [f"{SCALARS}.{name}" for name in INPUTS]
    lacking = {
        name for chunk in firsts if not ntuple.is_delphes(chunk) for name in ntuple.missing(chunk, known)
    }
    variables = [name for name in known if name not in lacking]

    parts: list[NDArray[np.float32]] = []
    signal = [sample for sample in samples if sample.signal]
    for part in job.map(partial(_taus, variables, split), signal, "reading taus for the energy scale"):
        parts.append(part)
        if sum(map(len, parts)) >= MOST_TAUS:
            break
    rows = np.concatenate(parts)[:MOST_TAUS]
    if len(rows) < FEWEST_TAUS:
        return None

    from training.tau.energy_scale import fit_energy_scale

    with epoch_meter("energy scale", settings.epochs) as show:
        return fit_energy_scale(
            list(map(name_of, variables)), rows[:, :-1].copy(), rows[:, -1], settings, show
        )


def _taus(variables: list[str], split: Split, sample: Sample) -> NDArray[np.float32]:
    """The inputs of each usable tau, and then its true pT."""
    labelled = read_labelled(sample, Selection(), [*variables, TRUE_PT])
    rows = np.stack([labelled.candidates.columns[name] for name in (*variables, TRUE_PT)], axis=1)
    usable = labelled.chosen & np.isfinite(rows[:, -1]) & (rows[:, -1] > 0)
    for name, values in zip(map(name_of, variables), rows.T, strict=False):
        usable &= domain(SCALARS, name, SENTINELS if may_be_undefined(name) else ()).allows(values)
    return np.asarray(rows[usable & (split.parts(labelled.event) == Part.VALIDATION)], np.float32)
