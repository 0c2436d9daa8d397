"""From features and examples to the trained head: the logits of the classes, and then the scaled targets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError, Model, ops
from nn_core.layers import affine, hidden
from nn_core.ops.arithmetic import Where
from nn_core.ops.rewrite import rewritten
from training.examples import Examples
from training.initial import initialised, parameters
from training.task.card import PROBABILITIES, TARGETS
from training.task.networks import flattened, joined, trunk
from training.task.sample import TaskSample
from training.task.settings import Task
from training.trainer import Trainer

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

Rows = NDArray[np.intp]
_BLOCK = 100_000


@dataclass(frozen=True)
class Learnt:
    """`constituents` has, by sequence, the probabilities of its classes; `losses` a pair for each epoch."""

    head: ops.Node
    constituents: dict[str, ops.Node] = field(default_factory=dict)
    losses: tuple[tuple[float, float], ...] = ()
    in_torch: ops.Node | None = None
    """The head as it was trained."""


def in_blocks(node: ops.Node, sample: TaskSample, rows: Rows) -> NDArray[np.float32]:
    """A node's value for some objects, without all their inputs being in memory at once."""
    model = Model({"value": node}, inputs=tuple(sample.inputs.values()))
    blocks = np.array_split(rows, len(rows) // _BLOCK + 1)
    return np.concatenate([model(sample.take(block))["value"] for block in blocks])


def learn_forests(sample: TaskSample, features: Mapping[str, ops.Node], parts: tuple[Rows, Rows]) -> Learnt:
    """One forest for two classes; otherwise one for each class against the rest."""
    from training.boosting import Rows, boost

    task, source = sample.task, flattened(features, ("sum", "mean", "max"))
    values, forests = [in_blocks(source, sample, rows) for rows in parts], []
    for number, name in enumerate(task.labels if task.labels[2:] else task.labels[:1]):
        log.info("Tuning the BDT for %s on %s objects.", name, f"{len(parts[0]):,}")
        train, validation = (
            Rows(x, sample.classes[r] == number, sample.weight[r]) for x, r in zip(values, parts, strict=True)
        )
        forests.append(
            _off_the_data(boost(train, validation, task.bdt, task.training.seed).forest(source), values[0])
        )
    if not forests[1:]:
        return Learnt(ops.Concat((*forests, ops.Constant.of(0))))
    # The logarithm of each forest's probability, which the softmax then normalises.
    return Learnt(affine(ops.Activate(affine(joined(forests), -1), ops.Activation("softplus")), -1))


def _off_the_data(forest: ops.Forest, values: NDArray[np.float32]) -> ops.Node:
    """Move each cut from a value of the data to half-way to the one below.

    Stored values repeat, and a runtime whose logarithm differs in the last bit would put them across it.
    """
    cuts = forest.value.copy()
    for column, known in enumerate(map(np.unique, values.T)):
        nodes = (forest.left > 0) & (forest.feature == column)
        below = known[np.maximum(np.searchsorted(known, cuts[nodes]) - 1, 0)]
        middle = (below / 2 + cuts[nodes] / 2).astype(cuts.dtype)
        cuts[nodes] = np.where(middle > below, middle, cuts[nodes])
    return replace(forest, value=cuts)


def blank_network(
    task: Task, features: Mapping[str, ops.Node], pairs: Mapping[str, ops.Node]
) -> tuple[ops.Node, dict[str, ops.Node]]:
    """The untrained head and, by sequence, the state of each constituent."""
    outputs = len(task.labels) + len(task.targets)
    if task.network.module:
        from training.module import TorchModule

        return TorchModule.of(task.network.module, features, outputs, task.training.seed), {}
    last, states = trunk(task.kind, features, task.network, pairs)
    return ops.Dense.blank(last, outputs), states


def learn_network(
    sample: TaskSample,
    network: tuple[ops.Node, Mapping[str, ops.Node]],
    parts: tuple[Rows, Rows],
    targets: NDArray[np.float32],
    fit: tuple[Trainer, str],
    start: Model | None,
) -> Learnt:
    """`targets` are scaled, and NaN where an object has none. `fit` names the trainer and the checkpoint."""
    task, (trainer, name), (head, states) = sample.task, fit, network
    constituents = {
        sequence: ops.Softmax(
            ops.Dense.blank(hidden(states[sequence], [task.network.width]), len(own.classes))
        )
        for sequence, own in task.sequences.items()
        if own.classes
    }
    # In training, a sequence's true classes are further columns, so that they are sorted and cut with it.
    plain = {sequence: sample.inputs[sequence] for sequence in constituents}
    wide = {
        sequence: replace(
            node,
            columns=(*node.columns, *(ops.Variable(f"is {c}") for c in task.sequences[sequence].classes)),
        )
        for sequence, node in plain.items()
    }
    new = rewritten([head, *constituents.values()], {plain[sequence]: wide[sequence] for sequence in plain})
    losses = [
        _constituent_loss(new[p], wide[s], task.sequences[s].loss_weight) for s, p in constituents.items()
    ]
    blank = joined([new[head], *losses])
    graph = initialised(blank, task.training.seed)
    if start:
        graph = _continued(
            graph, _counterparts(blank, graph)[new[head]], start, task.labels + tuple(task.targets)
        )

    truth = np.column_stack([sample.classes, np.nan_to_num(targets), np.isfinite(targets)]).astype(np.float32)
    train, validation = (Examples(sample.values, truth, sample.weight, rows) for rows in parts)
    fitted = trainer.fit(
        name, graph, (train, validation), _Loss(len(task.labels), len(task.targets)), initialise=False
    )
    best = fitted.history[fitted.best_epoch]
    log.info(f"{name}: the validation loss is {best.validation_loss:.4f}, in epoch {fitted.best_epoch + 1}.")

    trained = _counterparts(blank, fitted.graph)
    weights = {
        node: parameters(trained[new[node]])
        for node in ops.ordered([head, *constituents.values()])
        if node.trainable
    }
    final = rewritten([head, *constituents.values()], weights)
    history = tuple((epoch.train_loss, epoch.validation_loss) for epoch in fitted.history)
    head = final[head]
    deployed = head.imported() if hasattr(head, "imported") else head
    return Learnt(deployed, {sequence: final[node] for sequence, node in constituents.items()}, history, head)


def _counterparts(graph: ops.Node, same_shape: ops.Node) -> dict[ops.Node, ops.Node]:
    return dict(zip(ops.ordered([graph]), ops.ordered([same_shape]), strict=True))


def _constituent_loss(probabilities: ops.Node, labelled: ops.Input, weight: float) -> ops.Node:
    """The mean cross-entropy of an object's constituents. One that is in no class adds nothing."""
    count = probabilities.width
    truth = ops.Select(labelled, tuple(range(labelled.width - count, labelled.width)))
    logs = ops.Activate(affine(probabilities, offset=1e-12), ops.Activation("log"))
    return affine(ops.Pool(ops.Sum(ops.Arithmetic("multiply", logs, truth), (count,)), "mean"), -weight)


def _continued(graph: ops.Node, head: ops.Node, start: Model, columns: tuple[str, ...]) -> ops.Node:
    """Take the weights of an earlier model. The last layer starts afresh if it is to give other things."""
    guards = (node for node in start.nodes if isinstance(node, Where) and isinstance(node.a, ops.Dense))
    ours, theirs = (
        [n for n in ops.ordered([root]) if n.trainable] for root in (head, next((g.a for g in guards), head))
    )
    shapes = [
        [[array.shape for array in parameters(node).values()] for node in side[:-1]]
        for side in (ours, theirs)
    ]
    if shapes[0] != shapes[1] or ours == theirs or ours[-1].sources[0].width != theirs[-1].sources[0].width:
        raise InputError("start_from needs a model without folds that has the same `network`.")
    given = [
        label
        for name in (PROBABILITIES, TARGETS)
        if name in start.outputs
        for label in start.outputs[name].labels
    ]
    pairs = list(zip(ours, theirs, strict=True))[: None if tuple(given) == columns else -1]
    return rewritten([graph], {node: parameters(earlier) for node, earlier in pairs})[graph]


@dataclass(frozen=True)
class _Loss:
    """Cross-entropy, Huber's loss on each target that an object has, and the losses that the graph adds."""

    classes: int
    targets: int

    def __call__(self, outputs: "Tensor", truth: "Tensor") -> "Tensor":
        from torch.nn import functional

        logits, predicted, added = outputs.tensor_split((self.classes, self.classes + self.targets), 1)
        loss = added.sum(1)
        if self.classes:
            loss = loss + functional.cross_entropy(logits, truth[:, 0].long(), reduction="none")
        if self.targets:
            wanted, known = truth[:, 1:].chunk(2, 1)
            loss = loss + (functional.huber_loss(predicted, wanted, reduction="none") * known).sum(1)
        return loss
