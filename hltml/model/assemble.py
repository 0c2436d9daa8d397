"""A tau identifier from a folder of Athena's lwtnn networks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import numpy as np

import nn_core
from nn_core import InputError, Model, ops
from nn_core.ops.node import Array
from samples.io.reader import find_chunks
from samples.io.sources import FileSpec, FileSpecs
from samples.tau import ntuple
from samples.tau.labelled import Sample, Selection, read_labelled
from tauid import flattening
from tauid.layout import CLASSES, INPUT_NAMES, PRONGS, SCALARS, Net
from tauid.lwtnn import Assembly
from tauid.settings import WorkingPoints

# True taus of each class, to fit the flattening on.
_LEAST, _MOST = 30, 300_000


def assemble(
    paths: Mapping[Net, Path],
    signal: FileSpecs | None,
    preset: Literal["trigger", "offline"],
    branches: FileSpec | None,
) -> Model:
    """Join the networks and, given true taus, set the flattening and the working points on them."""
    assembly = Assembly.of({prongs: nn_core.load(path) for prongs, path in paths.items()})
    points = WorkingPoints(preset=preset)
    levels = flattening.flat_levels(efficiency for prongs in CLASSES for efficiency in points.of(prongs))
    if signal is None:
        return assembly.identifier(None, levels, points)

    cuts = {}
    place = flattening.position(assembly.inputs[SCALARS])
    for prongs, (scalars, logit, weight) in _true_taus(assembly, signal, branches):
        if len(logit) < _LEAST or not weight.sum() > 0:
            raise InputError(
                f"the signal files have {len(logit)} usable {prongs} taus, and working points take "
                f"at least {_LEAST} with a positive sum of weights. Give more, or take {paths[prongs]} away"
            )
        cuts[prongs] = flattening.fit_cuts(place, scalars, logit.astype(float), weight.astype(float), levels)
    return assembly.identifier(cuts, levels, points)


def _true_taus(
    assembly: Assembly, signal: FileSpecs, branches: FileSpec | None
) -> Iterator[tuple[Net, list[Array]]]:
    """By network: the high-level variables, logits and weights."""
    variables = [f"{group}.{name}" for group, node in assembly.inputs.items() for name in node.variables]
    outputs = {p: ops.Concat((logit, assembly.usable[p])) for p, logit in assembly.logits.items()}
    models = {p: Model({"y": node}, inputs=tuple(assembly.inputs.values())) for p, node in outputs.items()}
    parts: dict[Net, list[tuple[Array, Array, Array]]] = {prongs: [] for prongs in models}
    for chunk in find_chunks(signal, ntuple.TREES, ntuple.branch_map(branches, variables)):
        wanting = [p for p, found in parts.items() if sum(len(part[1]) for part in found) < _MOST]
        if not wanting:
            break
        taus = read_labelled(Sample(chunk, True), Selection(), variables)
        inputs = taus.candidates.inputs({node.name: node for node in assembly.inputs.values()})
        served = np.minimum(taus.candidates.columns[PRONGS], 3)
        served[served == 2] = 2 if "2p" in models else 3
        for prongs in wanting:
            rows = np.flatnonzero(taus.chosen & (served == int(prongs[0])))
            logit, usable = models[prongs]({name: data[rows] for name, data in inputs.items()})["y"].T
            rows = rows[usable > 0]
            scalars = np.asarray(inputs[INPUT_NAMES[SCALARS]])[rows]
            parts[prongs].append((scalars, logit[usable > 0], taus.weight[rows]))
    for prongs, found in parts.items():
        yield prongs, [np.concatenate(column) for column in zip(*found, strict=True)]
