"""The task file. Nothing here imports torch or XGBoost."""

import logging
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from nn_core.expressions.syntax import Name, parse
from nn_core.metrics import Roc
from nn_core.settings import Strict
from samples.objects.inputs import SequenceSource, Sources
from samples.objects.labelled import Files, Selected
from samples.objects.layout import Constituents, Label, Text, Texts
from training.settings import Boosting, TrainingSettings
from training.splits import Split

log = logging.getLogger(__name__)

# The objects that must lie on its rarer side, to place a cut within a factor 2.
_BEYOND_A_CUT = 4

Width = Annotated[int, Field(ge=1, le=4096)]
Share = Annotated[float, Field(gt=0, lt=1)]


def _short_for(key: str) -> BeforeValidator:
    """``network: bdt`` is short for ``network: {kind: bdt}``."""
    return BeforeValidator(lambda value: value if isinstance(value, dict | Strict | None) else {key: value})


class Sequence(Constituents):
    """The constituents of an object, such as its tracks."""

    features: Texts = Field(default=(), description="expressions for each constituent")
    pairs: Texts = Field(
        default=(), description="for a transformer, expressions for each pair, with `other()`"
    )
    sort_by: Text | None = Field(default=None, description="an expression; they are put in falling order")
    limit: int | None = Field(
        default=None, ge=1, le=10_000, description="the most constituents that are used"
    )
    classes: dict[Label, Text] = Field(
        default={}, description="by name, conditions: the network also learns each constituent's class"
    )
    loss_weight: float = Field(
        default=0.5, gt=0, description="of the constituents' loss, against 1 for the object's"
    )


class Layers(Strict):
    """The sizes of a network over constituents. Each user of it says which kinds it offers."""

    kind: str | None
    width: Width = Field(default=64, description="of a constituent's state")
    depth: int = Field(default=2, ge=1, le=32, description="layers, or blocks, over the constituents")
    rounds: int = Field(default=0, ge=0, le=32, description="times that a deep set feeds its summary back")
    pooling: Literal["mean", "sum"] = Field(default="mean", description="of a deep set, beside the maximum")
    heads: int = Field(default=4, ge=1, description="of attention")
    head: tuple[Width, ...] = Field(default=(128, 64), max_length=32, description="the layers for the object")

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.kind == "transformer" and self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class Architecture(Layers):
    """The network. Without a kind: a deep set if there are sequences, and otherwise an MLP."""

    kind: Literal["mlp", "deepset", "rnn", "transformer", "bdt"] | None = Field(
        default=None, description="by default a deep set or, without sequences, an MLP"
    )
    module: str | None = Field(
        default=None, pattern=r"^.+:\w+$", description="`FILE.py:CLASS`, a torch module to train in its place"
    )


class Reweight(Strict):
    """Give every class the distribution of one, in one or two variables."""

    variables: Texts = Field(
        min_length=1,
        max_length=2,
        description="one or two expressions, in which the classes get one distribution",
    )
    to: Label | None = Field(
        default=None, description="the class whose distribution that is; by default the signal"
    )


class WorkingPoint(Strict):
    """A cut on the signal's probability."""

    efficiency: Share | None = Field(default=None, description="of the signal; `NAME: 0.7` is short for it")
    mistag: Share | None = Field(
        default=None, description="of all other classes together, in place of `efficiency`"
    )

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if (self.efficiency is None) == (self.mistag is None):
            raise ValueError("give either efficiency or mistag")
        return self

    def threshold(self, name: str, roc: Roc) -> float:
        """The cut on this curve; above 1 if nothing may pass."""
        share, scores = self.efficiency or self.mistag or 0, roc.signal if self.efficiency else roc.background
        needed, worth = _BEYOND_A_CUT / min(share, 1 - share), scores.total**2 / scores.sumw2.sum()
        if worth < needed:
            log.warning(
                f"The working point {name} may be far from its {100 * share:g}%: it is set on {worth:,.0f}"
                f" effective objects, and needs {needed:,.0f}. Give more events, or raise split.validation."
            )
        if self.efficiency:
            cut = roc.threshold_at(self.efficiency)
        else:
            cut = roc.thresholds[roc.mistag.value <= (self.mistag or 0)][0]
        # Half-way to the next lower score, so that no runtime's rounding decides on these objects.
        below = roc.thresholds[(roc.thresholds < cut) & (roc.thresholds >= 0)]
        return min(2.0, float(cut + below.max() if len(below) else 2 * cut) / 2)


class Folds(Strict):
    """Several networks in one model, each scoring the events that it did not see."""

    count: int = Field(ge=2, le=20, description="networks in the model; `folds: 5` is short for it")
    by: Text | None = Field(default=None, description="modulo count, the fold; by default, the event number")


class Span(Strict):
    """The range of a setting in a scan; of whole numbers if both ends are."""

    low: int | float = Field(description="of the setting `NAME`, which may instead have a list of values")
    high: int | float = Field(description="whole numbers are tried if both ends are whole")
    log: bool = Field(default=False, description="draw from a logarithmic scale")

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high and, with log, above 0")
        return self


_USUAL_SCAN: dict[str, Span | list[JsonValue]] = {
    "network.width": [16, 32, 64],
    "network.depth": [1, 2, 3],
    "network.head": [[32], [64, 32], [128, 64]],
    "training.learning_rate": Span(low=1e-3, high=1e-2, log=True),
}
Scanned = Annotated[str, Field(pattern=r"^(network|training|bdt)\.\w+$")]


class Task(Strict):
    """What ``hltml train`` learns and ``hltml evaluate`` measures."""

    objects: str | None = Field(
        default=None, description="the collection to classify; left out if an entry is one object"
    )
    features: Texts = Field(default=(), description="expressions for each object")
    sequences: dict[Label, Sequence] = Field(default={})
    classes: dict[Label, Annotated[Selected, _short_for("where")]] = Field(default={}, max_length=1000)
    targets: dict[Label, Text] = Field(default={}, description="by name, expressions to regress")

    files: Files = Field(default=(), description="of each class that names none")
    where: Text | None = Field(default=None, description="applies to all classes")
    weight: Text | None = Field(
        default=None, description="by default `genWeight`, if the file has it; may be negative"
    )
    event: Text | None = Field(
        default=None,
        description="the event number; by default `event`, `eventNumber`, `mcEventNumber` or the entry",
    )
    signal: Label | None = Field(
        default=None, description="the class that working points and reports are about; by default the first"
    )
    balance: bool = Field(default=True, description="give all classes the same total weight")
    reweight: Annotated[Reweight | None, _short_for("variables")] = None
    working_points: dict[Label, Annotated[WorkingPoint, _short_for("efficiency")]] = Field(default={})

    network: Annotated[Architecture, _short_for("kind")] = Architecture()
    training: TrainingSettings = TrainingSettings(epochs=30, weight_decay=0.05)
    bdt: Boosting = Boosting()
    split: Split = Split()
    folds: Annotated[Folds | None, _short_for("count")] = None
    start_from: str | None = Field(
        default=None,
        description="a model with the same features and network, whose weights training starts from",
    )
    scan: dict[Scanned, Span | Annotated[list[JsonValue], Field(min_length=1)]] = _USUAL_SCAN

    spectators: Texts = Field(default=(), description="the report shows efficiencies against these")
    compare: Annotated[Selected | None, _short_for("files")] = Field(
        default=None,
        description="another sample, such as data, whose distributions the report shows beside the task's",
    )
    label: str = Field(default="", max_length=100, description="on each plot, such as `CMS Simulation`")
    inputs: Sources | None = Field(default=None, description="for a model from elsewhere that is evaluated")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len(self.classes) < 2 and not self.targets:
            raise ValueError("a task needs two classes or more, or targets to regress")
        if lacking := [name for name, selected in self.samples.items() if not selected.files]:
            raise ValueError(f"{lacking[0]} has no files; give `files` there, or once for the whole task")
        for name in filter(None, (self.signal, self.reweight and self.reweight.to)):
            if name not in self.classes:
                raise ValueError(f"there is no class {name!r}; the classes are {', '.join(self.classes)}")
        if self.working_points and not self.labels:
            raise ValueError("working points need two classes or more")
        for name, sequence in self.sequences.items():
            if name == self.input_name:
                raise ValueError(f"the sequence {name} needs another name than the objects")
            if len(sequence.classes) == 1 or (
                sequence.classes and (self.kind in ("mlp", "bdt", "module") or self.folds)
            ):
                raise ValueError(
                    f"the classes of {name} must be two or more, and need a sequence network without folds"
                )
            if sequence.pairs and not (self.kind == "transformer" and sequence.features):
                raise ValueError(f"the pairs of {name} need its features, and network.kind: transformer")
            if (sequence.pairs or self.network.module) and sequence.features and not sequence.limit:
                raise ValueError(f"the sequence {name} needs a limit, for pairs and for a module of your own")
        if self.network.module and self.start_from:
            raise ValueError("a module of your own loads any earlier weights itself; leave out start_from")
        if self.kind == "bdt" and (self.targets or self.start_from):
            raise ValueError("a BDT has no regression targets, and does not start from another model")
        if self.kind not in ("mlp", "bdt", "module") and not any(s.features for s in self.sequences.values()):
            raise ValueError(f"a {self.kind} needs a sequence with features; without one, use mlp or bdt")
        return self

    @property
    def kind(self) -> str:
        if self.network.module:
            return "module"
        return self.network.kind or ("deepset" if any(s.features for s in self.sequences.values()) else "mlp")

    @property
    def input_name(self) -> str:
        """Of the model's input that has a row for each object."""
        return self.objects or "object"

    @property
    def feature_texts(self) -> dict[str, tuple[str, ...]]:
        """By the name of the objects or of a sequence, if it has any."""
        groups = {self.input_name: self.features} | {
            name: own.features for name, own in self.sequences.items()
        }
        return {name: texts for name, texts in groups.items() if texts}

    @property
    def pair_texts(self) -> dict[str, tuple[str, ...]]:
        return {name: own.pairs for name, own in self.sequences.items() if own.pairs}

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes that get a probability."""
        return tuple(self.classes) if len(self.classes) > 1 else ()

    @property
    def efficiencies(self) -> list[float]:
        """Those of the working points, or the usual ones. Classifiers are compared at them."""
        return [point.efficiency for point in self.working_points.values() if point.efficiency] or [
            0.5,
            0.7,
            0.9,
        ]

    @property
    def signal_number(self) -> int:
        return list(self.classes).index(self.signal) if self.signal else 0

    @property
    def samples(self) -> dict[str, Selected]:
        """The classes, completed from the task's own keys. A pure regression has one."""
        return {name: self.completed(own) for name, own in (self.classes or {"all": Selected()}).items()}

    def completed(self, own: Selected) -> Selected:
        both = f"({self.where}) && ({own.where})" if self.where and own.where else self.where or own.where
        return Selected(files=own.files or self.files, where=both, weight=own.weight or self.weight)

    @property
    def sources(self) -> Sources:
        """How the model's inputs are read. It chooses among the constituents itself."""
        layout = {"index", "link", "shared"}
        sequences = {n: SequenceSource(**s.model_dump(include=layout)) for n, s in self.sequences.items()}
        return Sources(objects=self.objects, sequences=sequences)

    @property
    def choosing(self) -> dict[str, tuple[str, ...]]:
        """The sequences that need `training.task.choices`, with the expressions for that."""
        return {
            name: tuple(filter(None, (own.where, own.sort_by)))
            for name, own in self.sequences.items()
            if own.where or (own.sort_by and not isinstance(parse(own.sort_by), Name))
        }

    @property
    def foreign_sources(self) -> Sources:
        """How the inputs of a model from elsewhere are read."""
        return (
            Sources(objects=self.objects).updated(self.inputs)
            if self.inputs
            else Sources(objects=self.objects)
        )

    @property
    def compared(self) -> Selected | None:
        """The task's weight is for its own classes: data has none."""
        return self.compare and self.completed(self.compare).model_copy(
            update={"weight": self.compare.weight}
        )

    @property
    def texts(self) -> list[str | None]:
        """Every expression of the task."""
        samples = [*self.samples.values(), *filter(None, [self.compare])]
        texts = [
            *self.features,
            *self.targets.values(),
            *self.spectators,
            self.event,
            self.folds and self.folds.by,
        ]
        texts += [text for sample in samples for text in (sample.where, sample.weight)]
        for own in self.sequences.values():
            texts += [
                *own.features,
                *own.pairs,
                *own.classes.values(),
                own.index,
                own.link,
                own.where,
                own.sort_by,
            ]
        return [
            text
            for text in (*texts, *(self.reweight.variables if self.reweight else ()))
            if isinstance(text, str)
        ]
