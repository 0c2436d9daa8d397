"""``hltml model check`` for a file from elsewhere: the agreement with onnxruntime, and the speed-up."""

import operator
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import nn_core
from hltml.model.cases import edge_cases
from hltml.model.check_library import LibraryChecked, compare_bits, open_library, single_calls
from hltml.model.text import listed, table
from nn_core import InputError
from nn_core.agreement import worst_difference
from nn_core.checking.made_up import is_saturated, made_up_cases
from nn_core.checking.stored import stored_feeds
from nn_core.checking.ties import explained_by_ties
from nn_core.formats.profiles import deployed
from nn_core.native.library import Library
from nn_core.onnx.foreign import ForeignModel
from nn_core.onnx.foreign_session import ForeignSession, Tensors, single_feeds
from nn_core.runtime.arrays import Data
from nn_core.runtime.graph import Results
from samples.io.sources import FileSpec, naming

MADE_UP = "made up, "
_MADE_UP_OBJECTS, _REFERENCE_OBJECTS = 24, 4
_TIMED_OBJECTS, _TIMED_ROUNDS, _TIMED_SECONDS = 24, (3, 200), 0.5
# Explaining a difference takes many runs of the reference, and so many of them are not all ties.
_MOST_UNEXPLAINED = 3
# Rounding is taken to explain up to so many tolerances, in this share of the objects. More is a fault.
_MOST_ROUNDING, _MOST_ROUNDED = 3, 0.25


@dataclass(frozen=True)
class Agreement:
    """On one set of inputs. Differences are absolute for values up to 1, and relative above.

    Attributes
    ----------
    worst, output : the core's largest difference from onnxruntime on the objects not counted apart, and where
    from_reference : the same from the float64 reference, on the first few objects
    near_ties : the objects that differ only since rounding chose another of two nearly equal neighbours
    ill_conditioned : the few that differ by a little more, where onnxruntime is the further from float64
    not_finite : those for which onnxruntime gives NaN or infinity
    saturated : those for which it gives only values at 0 or 1
    latencies : by engine, the seconds for one object
    shapes : of the first object's tensors that have a free axis
    """

    case: str
    objects: int
    worst: float
    output: str
    from_reference: float
    near_ties: int
    ill_conditioned: int
    not_finite: int
    saturated: int
    latencies: Mapping[str, float]
    shapes: Mapping[str, tuple[int, ...]]

    @property
    def speed_up(self) -> float:
        return self.latencies["onnxruntime"] / self.latencies["core"]


@dataclass(frozen=True)
class ForeignChecked:
    differences: Sequence[Agreement]
    tolerance: float
    library: LibraryChecked | None = None

    @property
    def agree(self) -> bool:
        exact = self.library is None or self.library.agrees
        return exact and all(d.worst <= self.tolerance for d in self.differences)

    def __str__(self) -> str:
        first, worst = self.differences[0], max(self.differences, key=lambda d: d.worst)
        rows = [
            (d.case, d.objects, f"{d.worst:.1e}", f"{d.from_reference:.1e}", d.near_ties)
            for d in self.differences
        ]
        engines = list(dict.fromkeys(engine for d in self.differences for engine in d.latencies))
        times = [
            (
                d.case,
                *(f"{1e6 * d.latencies[e]:,.1f}" if e in d.latencies else "" for e in engines),
                f"{d.speed_up:.1f}x",
            )
            for d in self.differences
        ]
        sentences = [
            f"{'The engines agree' if self.agree else 'THE ENGINES DISAGREE'}: the worst difference is "
            f"{worst.worst:.1e} ({worst.output!r}), and the tolerance {self.tolerance:g}.",
            f"The speed-up over onnxruntime is {first.speed_up:.1f}x ({first.case}).",
        ]
        if ties := sum(d.near_ties for d in self.differences):
            sentences.append(f"For {ties} objects, rounding chose another of two nearly equal neighbours.")
        if rounded := sum(d.ill_conditioned for d in self.differences):
            sentences.append(
                f"{rounded} objects differ by a little more and are counted apart: their results hang on "
                "rounding, and the core's are the nearer to float64."
            )
        if broken := sum(d.not_finite for d in self.differences):
            sentences.append(f"For {broken} objects, onnxruntime's outputs are not finite.")
        if all(d.saturated == d.objects for d in self.differences):
            sentences.append("Every output lies at 0 or 1, so these inputs test little.")
        if self.library and not self.library.agrees:
            sentences.append("The library does not give the core's bits.")
        if first.case.startswith(MADE_UP):
            sizes = listed([f"{name!r} {list(shape)}" for name, shape in first.shapes.items()], 2)
            sentences.append(
                f"These inputs are made up{f', such as {sizes}' * bool(sizes)}. "
                "The time depends on how long and how full real ones are: give yours in an .npz file."
            )
        header = "inputs", "objects", "from onnxruntime", "from float64", "near ties"
        return "\n\n".join(
            [
                table("The core's worst difference", [header, *rows]),
                *([str(self.library)] if self.library else []),
                table(
                    "Microseconds for one object, on one thread", [("inputs", *engines, "speed-up"), *times]
                ),
                "\n".join(sentences),
            ]
        )


def check_foreign(
    model: ForeignModel,
    given: Mapping[str, Sequence[Data]],
    most: int,
    tolerance: float,
    library: Path | None,
) -> ForeignChecked:
    """On the first `most` objects of each user's file, which has these calls, or else on made-up ones."""
    compiled = None if library is None else _opened(library, model)
    runtime = ForeignSession(model, deployed(model).session)
    cases = given or {
        MADE_UP + name: calls
        for name, calls in made_up_cases(model, runtime, min(most, _MADE_UP_OBJECTS)).items()
    }
    takes_tensors = compiled is not None and compiled.description["inputs"][0]["kind"] == "tensor"
    differences, everyone = [], []
    for case, calls in cases.items():
        with naming(case):
            feeds = list(islice((feed for call in calls for feed in single_feeds(model, call)), most))
            if not feeds:
                raise InputError("has no objects")
            found = _compared(model, runtime, feeds, tolerance)
        timed = feeds[:_TIMED_OBJECTS]
        engines: dict[str, tuple[Callable[[Any], object], Sequence[object]]] = {
            "core": (model, timed),
            "onnxruntime": (partial(runtime.session.run, list(model.outputs)), timed),
        }
        if compiled and takes_tensors:
            ready = [
                call for feed in timed for call in single_calls(compiled, model, _as_batch(model, feed), 1)
            ]
            engines |= {"library": (operator.call, ready)} if len(ready) == len(timed) else {}
        shapes = {node.name: feeds[0][node.name].shape for node in model.tensors if node.free_axes}
        differences.append(Agreement(case, len(feeds), *found, _raced(engines), shapes))
        everyone += feeds
    if compiled is None:
        return ForeignChecked(differences, tolerance)
    if takes_tensors:
        bits = compare_bits(compiled, model, (_as_batch(model, feed) for feed in everyone))
    else:
        bits = compare_bits(compiled, model.named(), (inputs for _, inputs in edge_cases(model.named())))
    return ForeignChecked(differences, tolerance, bits)


def given_calls(
    model: ForeignModel, file: str, most: int, branches: FileSpec | None, config: FileSpec | None
) -> list[Data]:
    """Tensors from an .npz file, or variables from any other."""
    if file.lower().endswith(".npz"):
        return list(stored_feeds(file, model.inputs).values())
    from hltml.model.given import named_inputs

    return [named_inputs(model, file, most, branches, config)]


def _opened(path: Path, model: ForeignModel) -> Library:
    """It may have been compiled to take the variables."""
    try:
        return open_library(path, model)
    except nn_core.LoadError:
        if model.preprocessing is None:
            raise
        return open_library(path, model.named())


def _as_batch(model: ForeignModel, feed: Tensors) -> dict[str, Any]:
    return {
        node.name: feed[node.name] if node.kind.batched else feed[node.name][None] for node in model.tensors
    }


def _worst(found: Results, expected: Results) -> tuple[float, str]:
    return max((worst_difference(found[n].astype(float), x.astype(float)), n) for n, x in expected.items())


def _compared(
    model: ForeignModel, runtime: ForeignSession, feeds: Sequence[Tensors], tolerance: float
) -> tuple[float, str, float, int, int, int, int]:
    worst, from_reference = [(0.0, next(iter(model.outputs)))], [0.0]
    ties = rounded = unexplained = broken = saturated = 0
    for index, feed in enumerate(feeds):
        theirs, ours = runtime(feed), model(feed)
        broken += not all(np.isfinite(values).all() for values in theirs.values())
        saturated += all(map(is_saturated, theirs.values()))
        found = _worst(ours, theirs)
        if tolerance < found[0] < _MOST_ROUNDING * tolerance and rounded < _MOST_ROUNDED * len(feeds) - 1:
            exact = nn_core.reference(model, feed)
            if _worst(ours, exact) < _worst(theirs, exact):
                rounded += 1
                continue
        if found[0] > tolerance and unexplained < _MOST_UNEXPLAINED:
            # Both are then within half the tolerance of a reference, and so within it of each other.
            if all(explained_by_ties(model, feed, side, tolerance / 2) for side in (ours, theirs)):
                ties += 1
                continue
            unexplained += 1
        worst.append(found)
        if index < _REFERENCE_OBJECTS:
            from_reference.append(_worst(ours, nn_core.reference(model, feed))[0])
    return *max(worst), max(from_reference), ties, rounded, broken, saturated


def _raced(engines: Mapping[str, tuple[Callable[[Any], object], Sequence[object]]]) -> dict[str, float]:
    """The seconds of a call, in the median round. The engines take turns, so drift hits all alike."""
    rounds: list[list[float]] = []
    least, most, stop = *_TIMED_ROUNDS, time.perf_counter() + _TIMED_SECONDS
    while len(rounds) < least or (len(rounds) < most and time.perf_counter() < stop):
        rounds.append([])
        for call, arguments in engines.values():
            start = time.perf_counter()
            for argument in arguments:
                call(argument)
            rounds[-1].append((time.perf_counter() - start) / len(arguments))
    return dict(zip(engines, np.median(rounds, axis=0).tolist(), strict=True))
