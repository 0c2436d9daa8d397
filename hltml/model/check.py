"""``hltml model check``: the core and onnxruntime, side by side with the float64 reference."""

import operator
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

import nn_core
from hltml.model.cases import Inputs, chosen, edge_cases, size
from hltml.model.check_foreign import ForeignChecked, check_foreign, given_calls
from hltml.model.check_library import LibraryChecked, compare_bits, open_library, single_calls
from hltml.model.files import load, path_of
from hltml.model.text import table
from nn_core import InputError, Model, OnnxRuntime, Ragged, ops
from nn_core.agreement import rows_of, worst_difference
from nn_core.formats import is_onnx
from nn_core.formats.profiles import Deployed, deployed
from nn_core.onnx.foreign import ForeignModel
from nn_core.ops.node import Array
from nn_core.runtime.graph import Results
from samples.io.sources import FileSpec, FileSpecs, expand

T = TypeVar("T")

# Above what float32 costs a sound model on any inputs, and far below what a wrong weight or layer does.
TOLERANCE = 1e-4
_ROUNDING = 1e-5
_TIMED_OBJECTS, _TIMED_CALLS, _TIMED_SECONDS = 200, 2000, 0.5


@dataclass(frozen=True)
class Difference:
    """Between one engine and the reference, on one batch.

    Attributes
    ----------
    worst : absolute for values up to 1, and relative above. NaN on one side alone counts as infinite.
    output : where the worst is
    decisions : the objects for which a pass or fail differs, or a tree's branch
    marginal : those of them that lie within the tolerance of the cut, where rounding may fall either way
    """

    case: str
    objects: int
    engine: str
    worst: float
    output: str
    decisions: int
    marginal: int


@dataclass(frozen=True)
class Checked:
    """The differences and, by engine, the median and the 99th percentile of one object's time in seconds."""

    differences: Sequence[Difference]
    latencies: Mapping[str, tuple[float, float]]
    tolerance: float
    library: LibraryChecked | None = None

    @property
    def agree(self) -> bool:
        if self.library and not self.library.agrees:
            return False
        return all(d.worst <= self.tolerance and d.decisions == d.marginal for d in self.differences)

    def __str__(self) -> str:
        groups: dict[str, dict[str, list[Difference]]] = {}
        for d in self.differences:
            groups.setdefault(d.case, {}).setdefault(d.engine, []).append(d)
        rows = [
            (
                case,
                sum(d.objects for d in engines["core"]),
                *(f"{max(d.worst for d in found):.1e}" for found in engines.values()),
                " / ".join(str(sum(d.decisions for d in found)) for found in engines.values()),
            )
            for case, engines in groups.items()
        ]
        header = "inputs", "objects", "core", "onnxruntime", "decisions that differ"
        times = [(name, *(f"{1e6 * t:,.1f}" for t in pair)) for name, pair in self.latencies.items()]
        worst = max(self.differences, key=lambda d: d.worst)
        differing, marginal = (
            sum(getattr(d, name) for d in self.differences) for name in ("decisions", "marginal")
        )
        verdict = (
            f"{'The engines agree' if self.agree else 'THE ENGINES DISAGREE'}: the worst difference is "
            f"{worst.worst:.1e} ({worst.engine}, {worst.output!r}), and the tolerance {self.tolerance:g}. "
            f"{differing} decisions differ"
            + (f", {marginal} of them on the cut itself." if marginal else ".")
            + (
                " The library does not give the core's bits."
                if self.library and not self.library.agrees
                else ""
            )
        )
        return "\n\n".join(
            [
                table("Worst difference from the float64 reference", [header, *rows]),
                *([str(self.library)] if self.library else []),
                table("Microseconds for one object", [("engine", "median", "99th percentile"), *times]),
                verdict,
            ]
        )


def check(
    model: FileSpec,
    files: FileSpecs = (),
    *,
    branches: FileSpec | None = None,
    objects: int = 2000,
    tolerance: float = TOLERANCE,
    library: FileSpec | None = None,
    config: FileSpec | None = None,
) -> Checked | ForeignChecked:
    """Compare the engines on edge cases, and on the first `objects` of each file.

    onnxruntime runs an ONNX file as it is, in whichever profile; any other model is converted first.
    A `library` that `hltml model compile` made from the model must give the core's bits.

    A foreign ONNX model is compared with onnxruntime, on its `files` or else on made-up inputs. A file is an
    .npz of its tensors, or an ntuple that is read as `hltml score` would read it with this `config`.
    """
    loaded, path = load(model), path_of(model)
    if isinstance(loaded, ForeignModel):
        given = {
            f: given_calls(loaded, f, objects, branches, config) for f in (expand(files) if files else ())
        }
        return check_foreign(loaded, given, objects, tolerance, None if library is None else Path(library))
    if config is not None:
        raise InputError("--config is for foreign ONNX models; rename this one's branches with --branches")
    compiled = None if library is None else open_library(Path(library), loaded)
    cases = list(edge_cases(loaded))
    if files:
        from hltml.model.given import read_inputs

        cases[:0] = [(file, read_inputs(loaded, path, file, objects, branches)) for file in expand(files)]
    runtime = deployed(path if is_onnx(path) else loaded)
    exact = _with_margins(loaded)
    differences = []
    for case, inputs in cases:
        expected = nn_core.reference(exact, inputs)
        close = _near_a_tree_cut(loaded, inputs)
        for name, engine in (("core", loaded), ("onnxruntime", runtime)):
            found = _compared(engine(inputs), expected, tolerance, close)
            differences.append(Difference(case, size(inputs), name, *found))
    timed = next(inputs for _, inputs in cases if size(inputs))
    latencies = _latencies(loaded, runtime, timed)
    if compiled is None:
        return Checked(differences, latencies, tolerance)
    if calls := single_calls(compiled, loaded, timed, _TIMED_OBJECTS):
        latencies["library"] = _timed(operator.call, calls)
    bits = compare_bits(compiled, loaded, (inputs for _, inputs in cases))
    return Checked(differences, latencies, tolerance, bits)


def _margin(output: str) -> str:
    return f"/margin/{output}"


def _with_margins(model: Model) -> Model:
    """Beside each output that is a decision, the distance from its cut."""
    margins = {
        _margin(name): ops.Arithmetic("subtract", node.a, node.b)
        for name, output in model.outputs.items()
        if isinstance(node := output.node, ops.Arithmetic) and node.operator.startswith("greater")
    }
    return Model({**model.outputs, **margins}, inputs=tuple(model.inputs.values()))


def _near_a_tree_cut(model: Model, inputs: Inputs) -> Array:
    """The objects for which rounding may send a computed value down either branch of a tree."""
    near = np.zeros(size(inputs), np.bool_)
    for forest in (node for node in model.nodes if isinstance(node, ops.Forest)):
        if forest.steps or all(isinstance(node, ops.Input | ops.Select) for node in ops.ordered([forest.x])):
            continue
        values = nn_core.reference(Model({"x": forest.x}, inputs=tuple(model.inputs.values())), inputs)["x"]
        for column, x in enumerate(values.T):
            cuts, reach = (
                np.unique(forest.value[(forest.left > 0) & (forest.feature == column)]),
                _ROUNDING * np.maximum(np.abs(x), 1),
            )
            near |= np.searchsorted(cuts, x - reach) < np.searchsorted(cuts, x + reach)
    return near


def _compared(
    results: Results, expected: Results, tolerance: float, near: Array
) -> tuple[float, str, int, int]:
    worst = 0.0, next(iter(results))
    off = np.zeros_like(near)
    for name, result in results.items():
        if isinstance(result, np.ndarray) and near.any():
            off[near] |= [
                worst_difference(*pair) > tolerance
                for pair in zip(result[near], expected[name][near], strict=True)
            ]
    if decisions := (marginal := int(off.sum())):
        results, expected = (
            {name: value[~off] for name, value in side.items()} for side in (results, expected)
        )
    for name, result in results.items():
        found, wanted = rows_of(result), rows_of(expected[name])
        if _margin(name) in expected:
            same = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
            close = np.abs(rows_of(expected[_margin(name)])) <= tolerance
            decisions += int((~same).any(axis=1).sum())
            marginal += int(((~same).any(axis=1) & (same | close).all(axis=1)).sum())
        elif (largest := worst_difference(found, wanted)) > worst[0]:
            worst = largest, name
    return *worst, decisions, marginal


def _latencies(
    model: Model, runtime: Deployed | OnnxRuntime, inputs: Inputs
) -> dict[str, tuple[float, float]]:
    """Each engine is handed its arguments ready made."""
    singles = [chosen(inputs, slice(i, i + 1)) for i in range(min(size(inputs), _TIMED_OBJECTS))]
    bare = [{name: d.values if isinstance(d, Ragged) else d[0] for name, d in one.items()} for one in singles]
    feeds = [
        runtime.calls(one)[0] if isinstance(runtime, Deployed) else runtime.feeds(one) for one in singles
    ]
    return {
        "core": _timed(model.one, bare),
        "onnxruntime": _timed(partial(runtime.session.run, None), feeds),
        "reference": _timed(partial(nn_core.reference, model), singles),
    }


def _timed(call: Callable[[T], object], arguments: Sequence[T]) -> tuple[float, float]:
    call(arguments[0])
    times, stop = [], time.perf_counter() + _TIMED_SECONDS
    for argument in islice(cycle(arguments), _TIMED_CALLS):
        start = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - start)
        if start > stop:
            break
    median, tail = np.percentile(times, [50, 99])
    return float(median), float(tail)
