"""A new period for a model: from a few accepted runs, and joined to the periods before it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from datacert.certifier import Certifier, period_prefix
from datacert.conditions import Doubles, RunTable
from datacert.features import PILEUP, PILEUP_MARGIN, feature_slices
from datacert.histograms import Histograms
from datacert.kernels import Floats
from datacert.lumiset import MAX_RUN
from datacert.rates import imbalance, patterns_for, relative_rates
from datacert.reference import Reference
from datacert.scores import VERDICT, apply
from datacert.spec import LASTING_RATE, Period, Screen
from nn_core import InputError, Output, ops
from nn_core.ops.rewrite import rewritten
from training.cert.components import evaluate
from training.cert.lumisections import MIN_LUMISECTIONS, ranges_of, with_each, with_limits
from training.cert.rates import fit_patterns
from training.cert.sample import Sample
from training.cert.screen import RunFeatures
from training.cert.sums import GoodRuns, moved_covariances

log = logging.getLogger(__name__)

BULK = 0.95
"""A part of the old model fits the new runs if it passes this share of them."""
MARGIN = 1.5
"""By which a limit is kept above that share of the new runs."""


def recentred(
    old: Reference,
    sample: Sample,
    counts: Sequence[Histograms],
    sound: GoodRuns,
    runs: RunFeatures,
    table: RunTable | None,
) -> tuple[Period, dict[str, Output]]:
    """The old reference, moved onto the new runs wherever it does not fit them.

    A few runs show where good data now lies, but not how it varies. That is kept from the old reference.
    """
    if (sample := sample[sample.complete]).keys.size < MIN_LUMISECTIONS:
        raise InputError(
            f"found {sample.keys.size} good lumisections with every histogram filled; a new period needs"
            f" {MIN_LUMISECTIONS}. Add good runs, or check --golden, --dcs and --lumi."
        )
    own_outputs = {k: v for k, v in old.outputs.items() if not k.startswith("period") and k not in VERDICT}
    limits = {name: limit[:, 0].astype(np.float64) for name, limit in old.limits.items()}
    update = _Update(old.period, sample, own_outputs, limits, np.array(old.period.ranges))
    changed = {at for at, bins in enumerate(counts) if update.move_shapes(at, sample.counts(bins, at))}
    changed |= update.move_novelties()
    period = old.period
    if period.score == "signals":
        learnt, moved = moved_covariances(old.gauge, sound)
        period, changed = with_each(period, "covariances", learnt), changed | set(np.flatnonzero(moved))
        # The next run strays from one accepted run further than from the mean of many.
        limits["summed"] *= 1 + moved
    log.info(
        "The new runs differ from the last period in %d of the %d histograms.", len(changed), len(counts)
    )
    if changed:
        update.outputs.pop("known", None)
    fields = {
        "screen": update.move_step1(runs.with_table(old.period.screen.columns, table)[~runs.bad]),
        "ranges": update.final_ranges(),
        "patterns": fit_patterns(old.period, sample)[0],
        "pileups": None if changed else old.period.pileups,
        "known_limit": None if changed else old.period.known_limit,
    }
    used = {name: limit for name, limit in limits.items() if np.isfinite(limit).all()}
    return with_limits(period, used).model_copy(update=fields), update.outputs


@dataclass(frozen=True, eq=False)
class _Update:
    """The old period and the new good lumisections. The last three fields are changed in place."""

    period: Period
    sample: Sample
    outputs: dict[str, Output]
    limits: dict[str, Doubles]
    ranges: Doubles

    def _excess(self, node: ops.Node, values: Floats, column: int, *signals: str) -> Doubles:
        """The bulk of the new runs over the lasting limit, for each of the node's signals."""
        allowed = np.array([self.limits[name][column] for name in signals]) * self.period.threshold
        allowed *= min(self.limits["lasting_novelty" if "novelty" in signals else "persistent"][column], 1)
        return np.asarray(np.quantile(evaluate(node, values), BULK, axis=0) / allowed)

    def move_shapes(self, column: int, counts: Floats) -> bool:
        """Return whether it was needed."""

        def excess() -> Doubles:
            return self._excess(self.outputs[f"h{column}_signals"].node, counts, column, "shape", "local")

        if (excess() <= 1).all():
            return False
        self.outputs.update(_moved_shapes(self.outputs, f"h{column}", counts))
        for name, left in zip(("shape", "local"), excess(), strict=True):
            self.limits[name][column] *= MARGIN * left if left > 1 else 1
        return True

    def move_novelties(self) -> set[int]:
        """By a new prescale where that is enough, and otherwise in all quantities. Return those moved."""
        period, sample, novelty = self.period, self.sample, self.outputs["novelty"].node
        assert isinstance(novelty, ops.Concat)
        relative = relative_rates(period, sample.log_rate.T, sample.pileup)
        prescales = np.median(imbalance(period, relative, patterns_for(period, MAX_RUN)[:1]), axis=1)
        whole, parts = np.median(sample.features, axis=0) - self.ranges[:, 1], []
        for column, (part, own) in enumerate(zip(novelty.parts, feature_slices(period), strict=True)):
            shift = np.zeros(len(whole))
            shift[own.start] = prescales[column] * (abs(prescales[column]) > LASTING_RATE[0])
            if self._excess(_shifted(part, shift), sample.features, column, "novelty") > 1:
                shift = whole
                (left,) = self._excess(_shifted(part, shift), sample.features, column, "novelty")
                self.limits["novelty"][column] *= max(MARGIN**2 * left, 1)
            parts.append(_shifted(part, shift))
            self.ranges[own] += shift[own, None]
        self.outputs["novelty"] = Output(ops.Concat(tuple(parts)), period.names)
        return {column for column, part in enumerate(parts) if part is not novelty.parts[column]}

    def move_step1(self, summed: Doubles) -> Screen:
        """`summed` is step 1's input for the good new runs."""

        def furthest() -> float:
            return float(np.nan_to_num(evaluate(self.outputs["run_distance"].node, summed)).max(initial=0))

        screen, usual = self.period.screen, np.array(self.period.ranges)[:, 1]
        if screen.wrong is None or MARGIN * furthest() <= screen.wrong:
            return screen
        shift = np.zeros(summed.shape[1])
        shift[: len(usual)] = np.nan_to_num(np.median(summed[:, : len(usual)], axis=0) - usual)
        for name in ("run_score", "run_plane", "run_distance"):
            self.outputs[name] = Output(_shifted(self.outputs[name].node, shift))
        return screen.model_copy(update={"wrong": screen.wrong + MARGIN**2 * furthest()})

    def final_ranges(self) -> tuple[tuple[float, ...], ...]:
        """A reference that was moved to a new pile-up holds only there."""
        if self.period.luminosity:
            (low, _, high), new = self.ranges[-len(PILEUP)], ranges_of(self.sample)[-len(PILEUP)]
            if new[0] < low / PILEUP_MARGIN or new[2] > high * PILEUP_MARGIN:
                self.ranges[-len(PILEUP)] = new
        return tuple(map(tuple, self.ranges.tolist()))


def _shifted(node: ops.Node, shift: Doubles) -> ops.Node:
    """A graph that takes its one input less `shift`."""
    (x,) = (source for source in ops.ordered([node]) if isinstance(source, ops.Input))
    return rewritten([node], {x: apply("subtract", x, shift)})[node] if shift.any() else node


def _moved_shapes(outputs: Mapping[str, Output], name: str, counts: Floats) -> dict[str, Output]:
    """What the new runs lack is scaled away, so that a dead module stays empty. What they gain is added."""
    signals, rebuilt = outputs[f"{name}_signals"], outputs[f"{name}_reconstruction"].node
    entries = counts.sum(axis=1, keepdims=True, dtype=np.float64)
    found = counts.sum(axis=0) / entries.sum()
    expected = (evaluate(rebuilt, counts) * entries).sum(axis=0) / entries.sum()
    scaled = apply("multiply", rebuilt, np.minimum(found / np.maximum(expected, 1e-30), 1))
    moved = apply("add", scaled, np.maximum(found - expected, 0))
    changed = rewritten([signals.node], {rebuilt: moved})[signals.node]
    return {f"{name}_signals": Output(changed, signals.labels), f"{name}_reconstruction": Output(moved)}


def after(old: Certifier, outputs: Mapping[str, Output]) -> tuple[tuple[Period, ...], dict[str, Output]]:
    """The old model's periods, unchanged, and its outputs with those of a new period on the same inputs."""
    nodes = [output.node for output in outputs.values()]
    inputs = {
        node: old.model.inputs.get(node.name, node)
        for node in ops.ordered(nodes)
        if isinstance(node, ops.Input)
    }
    if any(node.variables != known.variables for node, known in inputs.items()):
        raise InputError(
            "the table of runs has other columns than the model was trained with. Train a new model."
        )
    new = rewritten(nodes, dict(inputs.items()))
    joined = {name: Output(new[output.node], output.labels) for name, output in outputs.items()}
    last = period_prefix(len(old.spec.earlier))
    joined |= {
        name if name.startswith("period") else last + name: out
        for name, out in old.model.outputs.items()
        if name not in VERDICT
    }
    return (
        *old.spec.earlier,
        Period(**{name: getattr(old.spec, name) for name in Period.model_fields}),
    ), joined
