"""A model's inputs from an ntuple: which branch or expression gives each of its variables."""

from collections.abc import Collection, Iterable, Mapping

from pydantic import Field

from nn_core import InputError, Ragged, ops
from nn_core.expressions import parse, quoted
from nn_core.expressions.syntax import names
from nn_core.ops.node import Array
from nn_core.settings import Strict
from samples.io.branch_map import BranchMap, load_branch_map
from samples.io.fields import Field as BranchField
from samples.io.sources import FileSpec
from samples.objects.layout import Constituents, Text, Texts
from samples.objects.reader import Objects, Steps

Inputs = dict[str, Array | Ragged]


class SequenceSource(Constituents):
    """Of one sequence input. Its `variables` come before those of the `Sources`."""

    sort_by: Text | None = Field(default=None, description="for a model that does not sort; falling")
    variables: dict[str, Text] = Field(
        default_factory=dict, description="by variable of this input, its expression"
    )


class Sources(Strict):
    """Where the objects are, and an expression for each variable that is not called as its branch is."""

    objects: str | None = Field(
        default=None, description="the collection; left out if an entry is one object"
    )
    sequences: dict[str, SequenceSource] = Field(default_factory=dict)
    variables: dict[str, Text] = Field(
        default_factory=dict,
        description="by variable of the model, its expression; by default the branch of its name",
    )
    columns: dict[str, Texts] = Field(
        default_factory=dict, description="for each tensor of a foreign model that names no variables"
    )

    def updated(self, given: "Sources") -> "Sources":
        """With whatever `given` sets explicitly."""
        ours, theirs = (
            self.model_dump(),
            given.model_dump(exclude_unset=True, include=set(Sources.model_fields)),
        )
        for name, sequence in theirs.pop("sequences", {}).items():
            ours["sequences"][name] = ours["sequences"].get(name, {}) | sequence
        return Sources(**ours | theirs)

    def expressions(self, node: ops.Input) -> list[str]:
        """One for each of an input's variables."""
        given = self.variables | (self.sequences[node.name].variables if node.name in self.sequences else {})
        return [given.get(variable) or _as_expression(variable) for variable in node.variables]

    def require_known(self, inputs: Mapping[str, ops.Input]) -> None:
        """Refuse a misspelt name, which would otherwise be ignored."""
        if unknown := [name for name in self.sequences if name not in inputs or not inputs[name].sequence]:
            known = ", ".join(name for name, node in inputs.items() if node.sequence) or "none"
            raise InputError(f"the model has no sequence {unknown[0]!r}; it has {known}.")
        everywhere = [variable for node in inputs.values() for variable in node.variables]
        groups = [
            (self.variables, everywhere),
            *((s.variables, inputs[n].variables) for n, s in self.sequences.items()),
        ]
        for given, variables in groups:
            if unknown := [name for name in given if name not in variables]:
                raise InputError(
                    f"the model takes no {unknown[0]!r} there; `hltml model info` lists its variables."
                )

    def read(self, objects: Objects, inputs: Iterable[ops.Input], masks: Collection[str] = ()) -> Inputs:
        """What the model takes, for all the objects. One of the `masks` that the file lacks is 1."""
        ones = {_as_expression(mask) for mask in masks if not objects.chunk.has(mask)}
        found: Inputs = {}
        for node in inputs:
            texts, own = self.expressions(node), self.sequences.get(node.name, SequenceSource())
            texts = ["1" if text in ones else text for text in texts]
            steps = Steps(objects, node.name, own)
            found[node.name] = steps.table(texts, own.sort_by) if node.sequence else objects.rows(texts)
        return found

    def texts(self, inputs: Iterable[ops.Input]) -> list[str | None]:
        """Every expression that `read` computes."""
        layout = [text for s in self.sequences.values() for text in (s.index, s.link, s.where, s.sort_by)]
        return [*layout, *(text for node in inputs for text in self.expressions(node))]


def branch_map(path: FileSpec | None, texts: Iterable[str | None]) -> BranchMap:
    """Read ``--branches``, which may rename any branch of these expressions."""
    branches = []
    for name in (name for text in texts if text for name in names(parse(text))):
        branches.append(name.branch)
        while isinstance(name.index, type(name)):
            branches.append((name := name.index).branch)
    return load_branch_map(path, map(BranchField, branches))


def _as_expression(variable: str) -> str:
    """Models of ours call a variable by its expression. Those of others may call it anything."""
    try:
        parse(variable)
    except InputError:
        return quoted(variable)
    return variable
