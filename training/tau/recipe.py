"""Train the forests and the networks, flatten their scores, and join them into one model."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError, Model, ops
from nn_core.formats.rescale import in_units
from tauid import flattening
from tauid.card import Card
from tauid.features import Arrays, Features, select
from tauid.graph import Classifier, Parts
from tauid.layout import CLASSES, OUR_UNITS, SCALARS, TITLES, ProngClass
from tauid.networks import network
from training.boosting import Rows, boost
from training.examples import thinned
from training.losses import shifted_binary
from training.network import check_against_torch
from training.provenance import provenance
from training.splits import Part
from training.tau.pooled import Pooled
from training.tau.sample import ClassSample, TauSample
from training.tau.settings import TauSettings
from training.trainer import Trainer

log = logging.getLogger(__name__)

_FORESTS: dict[ProngClass, tuple[ProngClass, ...]] = {"1p": ("1p", "0p"), "mp": ("mp",)}
# Of signal and of background each, in the validation part; fewer can neither stop a training nor fix a cut.
_LEAST_TO_VALIDATE = 10
_ROWS_FOR_SCALING, _ROWS_FOR_FLATTENING, _ROWS_FOR_CHECKING = 200_000, 300_000, 2000


@dataclass
class Recipe:
    """One training. The model takes its inputs in `units`, an energy and a length."""

    sample: TauSample
    settings: TauSettings
    trainer: Trainer
    units: tuple[str, ...]
    bdts: dict[ProngClass, Classifier] = field(default_factory=dict, init=False)
    networks: dict[ProngClass, Classifier] = field(default_factory=dict, init=False)
    summary: dict[str, dict[str, float]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.settings = self.settings.completed(len(self.sample.candidates.examples(Part.TRAIN)))
        self._scalar = self.sample.inputs[SCALARS]
        self._efficiencies = {prongs: list(self.settings.working_points.of(prongs)) for prongs in CLASSES}
        self._levels = flattening.flat_levels(np.ravel(list(self._efficiencies.values())))

    def train(self) -> Model:
        every = self.sample.candidates
        if broken := np.count_nonzero(~(every.for_bdt & every.for_network)):
            log.warning(
                "%d candidates have an impossible value, and train no classifier that reads it.", broken
            )
        for forest, served in _FORESTS.items():
            self._train_forest(forest, served)
        if not self.bdts:
            raise InputError(
                f"there are too few candidates to train on. The validation events (split.validation) need "
                f"{_LEAST_TO_VALIDATE} taus of one prong class and {_LEAST_TO_VALIDATE} jets, with weights "
                f"of positive sum, and have {self._census()}. "
                "Check the selection, the truth matching and the event numbers, or give more files."
            )
        if self.settings.network.kind != "none":
            self._train_networks()
        settings = self.settings
        card = Card(
            architecture=settings.network.kind,
            networks=list(self.networks),
            bdt_variables=list(settings.variables.for_bdt()),
            efficiencies=self._efficiencies,
            selection=settings.selection.model_dump(),
            sentinels=self.sample.sentinels,
            units=self.units,
        )
        parts = Parts(self.sample.inputs, self.networks, self.bdts, self._levels, self.sample.sentinels)
        history = {"training": self.summary, "provenance": provenance(settings, settings.training.seed)}
        model = Model(
            parts.outputs(self._efficiencies),
            card.metadata() | self.sample.seen.metadata() | history,
            tuple(parts.inputs.values()),
        )
        return in_units(model, self.units)

    def check(self, saved: Model) -> float:
        """The worst difference between the saved file's scores and torch's."""
        worst, saved = 0.0, in_units(saved, OUR_UNITS)
        for prongs, trained in self.networks.items():
            sample = self.sample.of(prongs)
            rows = sample.rows(sample.for_network, Part.VALIDATION)
            inputs = sample.take(thinned(rows, _ROWS_FOR_CHECKING))
            score = ops.Activate(trained.logit, ops.SIGMOID)
            worst = max(worst, check_against_torch(saved(inputs)["score"], score, inputs))
        return worst

    def _census(self) -> str:
        samples = map(self.sample.of, CLASSES)
        signal = np.concatenate([each.signal[each.rows(each.for_bdt, Part.VALIDATION)] for each in samples])
        return f"{signal.sum()} usable taus and {(~signal).sum()} jets"

    def _train_forest(self, forest: ProngClass, served: tuple[ProngClass, ...]) -> None:
        names = self.settings.variables.of_forest(forest)
        source = select(self._scalar, names)
        samples = {prongs: self.sample.of(prongs) for prongs in served}
        titles = " and ".join(TITLES[prongs] for prongs in served)
        parts = _parts(samples.values(), source)
        # Few jets have one track. Better a forest that learnt from the other jets than most taus unscored.
        has_cuts = any(
            len(_taus(sample, sample.for_bdt)) >= _LEAST_TO_VALIDATE for sample in samples.values()
        )
        if not parts and has_cuts and (parts := _parts([self.sample.of(p) for p in CLASSES], source)):
            log.warning("Too few %s jets for a BDT of their own: it learns from all classes.", titles)
        if not parts:
            log.warning("Too few %s candidates even for a BDT: this model will leave them unscored.", titles)
            return
        train, validation = parts
        log.info("Tuning the %s BDT on %s candidates.", TITLES[forest], f"{len(train.label):,}")
        boosted = boost(train, validation, self.settings.bdt, self.settings.training.seed)
        self.summary[f"bdt_{forest}"] = {
            "candidates": len(train.label),
            "trees": boosted.trees,
            "depth": boosted.depth,
            "leaf_weight": boosted.leaf_weight,
            "validation_loss": boosted.validation_loss,
        }
        logit = boosted.forest(source)
        cuts = {prongs: self._cuts(logit, sample, sample.for_bdt) for prongs, sample in samples.items()}
        for prongs, own in cuts.items():
            if table := own or next(filter(None, cuts.values()), None):
                self.bdts[prongs] = Classifier(logit, table)
            if table and not own:
                log.warning(
                    "Too few %s taus for working points: they share the other's cuts.", TITLES[prongs]
                )

    def _train_networks(self) -> None:
        inputs, settings = self.sample.inputs, self.settings
        served, logits = list(filter(self._has_enough, CLASSES)), {}
        if settings.network.kind == "pooled" and served:
            sample = self.sample.of(*served)
            pooled = Pooled.of(inputs, settings.variables, settings.network, _typical(sample))
            trained = self._fit("pooled", "pooled", pooled.logit, sample)
            logits = {prongs: pooled.for_class(trained, prongs) for prongs in served}
        for prongs in served:
            sample = self.sample.of(prongs)
            if prongs not in logits:
                features = Features.of(inputs, settings.variables, prongs).scaled(_typical(sample))
                logits[prongs] = self._fit(
                    prongs, TITLES[prongs], network(features.nodes, settings.network), sample
                )
            if cuts := self._cuts(logits[prongs], sample, sample.for_network):
                self.networks[prongs] = Classifier(logits[prongs], cuts)

    def _has_enough(self, prongs: ProngClass) -> bool:
        sample, least = self.sample.of(prongs), self.settings.least_for_network
        parts = (sample.rows(sample.for_network, part) for part in (Part.TRAIN, Part.VALIDATION))
        to_train, to_validate = (_fewer(sample.signal[rows], sample.tempered[rows]) for rows in parts)
        enough = to_train >= least and to_validate >= _LEAST_TO_VALIDATE
        if not enough and prongs in self.bdts:
            log.warning(
                "No %s network: the rarer of signal and background has %d usable candidates to train on "
                "(least_for_network is %d) and %d to validate on. The BDT will decide.",
                *(TITLES[prongs], to_train, least, to_validate),
            )
        return enough

    def _fit(self, name: str, title: str, untrained: ops.Node, sample: ClassSample) -> ops.Node:
        train, validation = sample.examples(Part.TRAIN), sample.examples(Part.VALIDATION)
        fitted = self.trainer.fit(
            name, untrained, (train, validation), shifted_binary, self.settings.training
        )
        loss = fitted.history[fitted.best_epoch].validation_loss
        self.summary[f"network_{name}"] = {
            "candidates": len(train),
            "epochs": len(fitted.history),
            "best_epoch": fitted.best_epoch + 1,
            "validation_loss": loss,
        }
        resumed = f", resumed after epoch {fitted.resumed}" if fitted.resumed else ""
        log.info(f"The {title} network's validation loss is {loss:.4f} ({len(train):,} candidates{resumed}).")
        return fitted.graph

    def _cuts(self, logit: ops.Node, sample: ClassSample, usable: NDArray[np.bool_]) -> ops.Table | None:
        """Flatten on the validation taus, if there are enough."""
        rows = thinned(_taus(sample, usable), _ROWS_FOR_FLATTENING)
        weight = sample.weight[rows].astype(np.float64)
        if len(rows) < _LEAST_TO_VALIDATE or not weight.sum() > 0:
            return None
        model, position = Model({"logit": logit}), flattening.position(self._scalar)
        logits = model({name: sample.inputs[name][rows] for name in model.inputs})["logit"][:, 0]
        return flattening.fit_cuts(position, sample.scalar[rows], logits.astype(float), weight, self._levels)


def _typical(sample: ClassSample) -> Arrays:
    return sample.take(thinned(sample.rows(sample.for_network, Part.TRAIN), _ROWS_FOR_SCALING))


def _taus(sample: ClassSample, usable: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The rows on which a classifier's cuts are set."""
    return sample.rows(usable & sample.signal, Part.VALIDATION)


def _parts(samples: Collection[ClassSample], source: ops.Select) -> tuple[Rows, Rows] | None:
    """A forest's training and validation rows; None if either has too little signal or background."""
    parts = _rows(samples, source, Part.TRAIN), _rows(samples, source, Part.VALIDATION)
    return parts if min(_fewer(rows.label, rows.weight) for rows in parts) >= _LEAST_TO_VALIDATE else None


def _rows(samples: Iterable[ClassSample], source: ops.Select, part: Part) -> Rows:
    chosen = [(sample, sample.rows(sample.for_bdt, part)) for sample in samples]
    return Rows(
        np.concatenate([sample.scalar[rows[:, None], source.columns] for sample, rows in chosen]),
        np.concatenate([sample.signal[rows] for sample, rows in chosen]),
        np.concatenate([sample.for_trees[rows] for sample, rows in chosen]),
    )


def _fewer(signal: NDArray[np.bool_], weight: NDArray[np.float32]) -> int:
    """The size of the rarer of signal and background; 0 if the weights of either cancel."""
    return min(int(rows.sum()) if weight[rows].sum() > 0 else 0 for rows in (signal, ~signal))
