"""A model's inputs from the first objects of a user's file, read as the model's own system reads them."""

from collections import Counter
from pathlib import Path

import numpy as np

from datacert.spec import Spec
from flavtag.tagger import Tagger, TaggerCard
from hltml.model.cases import Inputs, Maker, chosen
from nn_core import InputError, Model
from nn_core.onnx.foreign import ForeignModel
from nn_core.ops.node import Array
from nn_core.runtime.arrays import gather
from samples.io.branch_map import load_branch_map
from samples.io.fields import Field
from samples.io.reader import find_source
from samples.io.sources import FileSpec, naming
from samples.objects import layout
from samples.objects.foreign import with_named_inputs
from samples.objects.inputs import branch_map
from samples.objects.labelled import passing
from samples.objects.reader import Objects
from tauid.card import Card
from training.task.card import TaskCard


def read_inputs(model: Model, path: Path, file: str, most: int, branches: FileSpec | None) -> Inputs:
    """``path`` is where the model came from."""
    if Card.describes(model):
        inputs = _taus(model, file, most, branches)
    elif TaggerCard.describes(model):
        inputs = _jets(path, file, most, branches)
    elif Spec.describes(model):
        inputs = _histograms(model, file, most)
    elif TaskCard.describes(model) and not _is_table(file):
        inputs = _objects(model, file, most, branches)
    else:
        inputs = _columns(model, file, most, branches)
    return chosen(inputs, slice(most))


def _taus(model: Model, file: str, most: int, branches: FileSpec | None) -> Inputs:
    from samples.tau import ntuple
    from tauid.identifier import Identifier

    variables = Identifier(model).variables
    chunk = find_source(file, ntuple.TREES, ntuple.branch_map(branches, variables)).chunks()[0].head(most)
    return ntuple.read_chunk(chunk, variables).inputs(model.inputs)


def _jets(model: Path, file: str, most: int, branches: FileSpec | None) -> Inputs:
    from samples.jets.reader import FIELDS, TREES, InputSettings, read_for

    chunk = find_source(file, TREES, load_branch_map(branches, FIELDS)).chunks()[0].head(most)
    tagger = Tagger.load(model)
    events = read_for(chunk, InputSettings(), tagger.settings)
    with naming(chunk.source.path):
        return dict(tagger.network_inputs(events))


def _histograms(model: Model, file: str, most: int) -> Inputs:
    """The autoencoders get the file's counts. The inputs that take whole runs to work out are made up."""
    from datacert.certifier import Certifier
    from samples.dqm.files import inspect
    from samples.dqm.settings import InputSettings

    certifier, pieces = Certifier(model), inspect(file, InputSettings.model_validate({}))
    found: dict[str, Array] = {}
    for piece in pieces if isinstance(pieces, list) else []:
        for item in piece.read(lambda name: certifier.column(name) is not None):
            if (column := certifier.column(item.name)) is not None and len(item):
                certifier.spec.histograms[column].binning.require(item, "the model")
                found.setdefault(f"h{column}", item.counts[:most])
        if len(found) == len(certifier.spec.names):
            break
    if not found:
        raise InputError(f"{file}: holds none of the histograms that the model watches")
    count = max(map(len, found.values()))
    return Maker(model)(count) | {
        name: np.resize(rows, (count, rows.shape[1])) for name, rows in found.items()
    }


def _objects(model: Model, file: str, most: int, branches: FileSpec | None) -> Inputs:
    sources, nodes = TaskCard.of(model).sources, model.inputs.values()
    chunk = find_source(file, layout.TREES, branch_map(branches, sources.texts(nodes))).chunks()[0].head(most)
    return sources.read(Objects(chunk, sources.objects), nodes)


def named_inputs(
    model: ForeignModel, file: str, most: int, branches: FileSpec | None, config: FileSpec | None
) -> Inputs:
    """The variables of a foreign model, from a table or as ``hltml score`` reads them."""
    from hltml.settings import load_settings
    from hltml.task.score import ScoreSettings

    settings = load_settings(ScoreSettings, config)
    named, masks = with_named_inputs(model, settings)
    if _is_table(file):
        return _columns(named, file, most, branches)
    settings.require_known(named.inputs)
    nodes = named.inputs.values()
    names = branch_map(branches, [*settings.texts(nodes), settings.where])
    objects = Objects(find_source(file, layout.TREES, names).chunks()[0].head(most), settings.objects)
    rows = np.flatnonzero(passing(objects, settings.where))
    return chosen(settings.read(objects, nodes, masks), rows[:most])


def _is_table(file: str) -> bool:
    return Path(file).suffix.lower() in (".csv", ".tsv", ".txt")


def _columns(model: Model, file: str, most: int, branches: FileSpec | None) -> Inputs:
    """A ROOT tree or a CSV table with a column for each variable."""
    nodes = list(model.inputs.values())
    names = Counter(variable for node in nodes for variable in node.variables)
    # A name that two inputs share is told apart as in "tracks.dEta".
    wanted = {n.name: {v: f"{n.name}.{v}" if names[v] > 1 else v for v in n.variables} for n in nodes}
    columns = [column for own in wanted.values() for column in own.values()]
    if _is_table(file):
        from samples.io.tables import CsvTable

        if sequences := [node.name for node in nodes if node.sequence]:
            raise InputError(f"{file}: a table cannot hold the sequence {sequences[0]!r}; give a ROOT file")
        if not (rows := next(CsvTable(file, dict.fromkeys(columns, ())).chunks(most), None)):
            raise InputError(f"{file}: has no rows")
        read = {column: rows.numbers(column) for column in columns}
    else:
        fields = [Field(column) for column in columns]
        chunk = find_source(file, (), load_branch_map(branches, fields)).chunks()[0].head(most)
        read = {column: values.awkward() for column, values in chunk.read(fields).items()}
    data = {
        name: {variable: read[column] for variable, column in own.items()} for name, own in wanted.items()
    }
    return dict(zip(model.inputs, gather(nodes, data, np.float32), strict=True))
