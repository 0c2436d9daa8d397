"""Inputs for a foreign model that comes with none, as like real ones as its file lets one tell."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from nn_core import ops
from nn_core.agreement import rows_of, worst_difference
from nn_core.checking.ranges import usual_ranges
from nn_core.errors import InputError
from nn_core.onnx.foreign import ForeignModel
from nn_core.onnx.named.preprocessing import Group
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim, Length, Size, lengths_in, value_of
from nn_core.ragged import Ragged, offsets_of
from nn_core.rewrites.padding import skips_padding
from nn_core.runtime.arrays import Data
from nn_core.runtime.graph import Results

_PROBES = 3
_MAX_VALUES = 1 << 24
_EMPTY_CELLS = 0.8
_SCALES = 1, 0.3, 0.1, 0.01, 3, 10
_SATURATED, _STEADY = 1e-3, 5e-6
# The ranges of a free axis to try. Strides and reshapes may need a round number.
_LENGTHS = (8, 32), (33, 64), (65, 128), (32, 32), (128, 128), (224, 224), (2, 4), (1, 1), (256, 512)


@dataclass(frozen=True)
class Style:
    """How values are drawn. Roots and logarithms need positive ones, or a real particle's momentum.

    ``vectors`` are the columns that hold one, as px, py, pz and E. If ``alone``, a tensor has no others.
    """

    values: str = "normal"
    vectors: tuple[int, ...] = (0, 1, 2, 3)
    alone: bool = True
    scale: float = 1


_STYLES = (
    Style(),
    Style(vectors=(1, 2, 3, 0)),
    Style("positive"),
    *(Style("positive", v, alone=False) for v in ((-4, -3, -2, -1), (0, 1, 2, 3), (1, 2, 3, 0))),
    Style("binary", ()),
)


def made_up_cases(model: ForeignModel, run: Callable[[Data], Results], objects: int) -> dict[str, list[Data]]:
    """By the name of each case, calls of one object. The draws are the same in every run.

    ``run`` is another runtime, which judges the draws: the core has no say in what it is checked on.
    """
    maker, judge, cases = Maker(model), Judge(run), {}
    for name, padded in [("with padding", True)] * maker.pads + [("without padding", False)]:
        for lengths, style in product(_LENGTHS if maker.free else _LENGTHS[:1], _STYLES):
            with suppress(InputError):
                if all(judge.outputs(maker(lengths, style, padded)) is not None for _ in range(_PROBES)):
                    styles = (replace(style, scale=scale) for scale in _SCALES for _ in range(objects))
                    cases[name] = judge.best((maker(lengths, each, padded) for each in styles), objects)
                    break
    if not cases:
        raise InputError(f"no made-up inputs suit the model: {judge.fault}. Give your own in an .npz file")
    return cases


class Judge:
    """Tells the inputs that make a fair check, by what another runtime gives for them."""

    def __init__(self, run: Callable[[Data], Results]) -> None:
        self._run, self.fault = run, "its outputs are not finite"

    def outputs(self, data: Data) -> Array | None:
        """All in one list; None if the inputs are refused, or an output is not finite."""
        try:
            values = np.concatenate([np.ravel(rows_of(x)).astype(float) for x in self._run(data).values()])
        except InputError as error:
            self.fault = str(error)
            return None
        return values if np.isfinite(values).all() else None

    def best(self, draws: Iterable[Data], wanted: int) -> list[Data]:
        """Far from a model's usual inputs, its scores stick at 0 or 1, which would hide a fault, or they hang
        on the inputs' last bits, which would feign one. Such draws are taken last.
        """
        good, saturated, unsteady = list[Data](), list[Data](), list[Data]()
        for data in draws:
            if (values := self.outputs(data)) is None:
                continue
            nudged = self.outputs({name: _nudged(x) for name, x in data.items()})
            if nudged is None or worst_difference(nudged, values) > _STEADY:
                unsteady.append(data)
            else:
                (saturated if is_saturated(values) else good).append(data)
            if len(good) == wanted:
                break
        return [*good, *saturated, *unsteady][:wanted]


def is_saturated(outputs: Array) -> bool:
    return bool((np.minimum(np.abs(outputs), np.abs(outputs - 1.0)) < _SATURATED).all())


def _nudged(data: Array | Ragged) -> Array | Ragged:
    """In the last bit of each value but whole numbers, which may be masks or indices."""
    if isinstance(data, Ragged):
        return Ragged(rows_of(_nudged(data.values)), data.offsets)
    return np.where(data % 1 == 0, data, np.nextafter(data, np.inf)) if data.dtype.kind == "f" else data


class Maker:
    """Draws one object: its variables if a side file gives their scales and lengths, or else its tensors."""

    def __init__(self, model: ForeignModel) -> None:
        self._model, self._rng = model, np.random.default_rng(0)
        groups = model.preprocessing.groups if model.preprocessing else ()
        self._groups = groups if any(group.max_length for group in groups) else ()
        sizes = (size for node in model.tensors for size in node.kind.shape)
        self.free = [] if self._groups else sorted(lengths_in(sizes))
        self._indexed = _indexed_sizes(model)
        self._cuts = usual_ranges(model) if any(isinstance(n, ops.Forest) for n in model.nodes) else {}
        self._layers = {
            n.x: _standardising(n) for n in model.nodes if isinstance(n, ops.Dense) and n.x in model.tensors
        }
        masks = [node.kind.shape for node in model.tensors if _is_mask(node) and node.kind.shape]
        self._masked = {max(shape, key=lambda s: np.inf if isinstance(s, Size) else s) for shape in masks}
        self._finds_padding = not masks and skips_padding(model.nodes)  # As by its zeros.
        self.pads = bool(self._groups) or any(self._is_padded(node) for node in model.tensors)

    def __call__(self, lengths: tuple[int, int], style: Style, padded: bool) -> Data:
        if self._groups:
            return {group.name: self._variables(group, style, padded) for group in self._groups}
        free = {length: int(self._rng.integers(*lengths, endpoint=True)) for length in self.free}
        real: dict[Dim, int] | None = {} if padded else None
        return {node.name: self._tensor(node, free, style, real) for node in self._model.tensors}

    def _occupied(self, slots: int) -> int:
        return int(self._rng.integers(max(slots // 6, 1), max(2 * slots // 3, 1), endpoint=True))

    def _variables(self, group: Group, style: Style, padded: bool) -> Array | Ragged:
        slots = min(group.max_length or _LENGTHS[0][1], _LENGTHS[-1][1]) if group.sequence else 1
        steps, columns = self._occupied(slots) if padded else slots, {}
        for filling in group.fillings:
            values = self._values((steps, len(filling.features)), style, -1)
            for f, x in zip(filling.features, values.T, strict=True):
                raw = x.clip(f.lower_bound, f.upper_bound) / (f.norm_factor or 1) + f.median
                columns[f.name] = np.ones(steps) if filling.is_mask else raw
        rows = np.column_stack([columns[name] for name in group.variables if name not in group.masks])
        rows = rows.astype(np.float32)
        return Ragged(rows, offsets_of([steps])) if group.sequence else rows

    def _values(self, shape: tuple[int, ...], style: Style, features: int | None) -> Array:
        rng = self._rng
        if style.values == "binary":
            return rng.integers(0, 2, shape).astype(float)
        values = np.asarray(
            rng.normal(size=shape) if style.values == "normal" else rng.uniform(0.1, 1, shape)
        )
        values *= style.scale
        if features is not None and (shape[features] == 4 or (shape[features] > 4 and not style.alone)):
            columns = np.moveaxis(values, features, 0)
            columns[list(style.vectors)] = _four_vectors(rng, columns.shape[1:])
        return values

    def _steps_axis(self, node: ops.TensorInput) -> int | None:
        """A masked or a free axis; or else the first of two, as Keras has it."""
        shape = node.kind.shape
        found = [axis for axis, size in enumerate(shape) if size in self._masked]
        found += [axis for axis, size in enumerate(shape) if isinstance(size, Size)]
        return found[0] if found else 0 if len(shape) == 2 and shape[0] != 1 else None

    def _is_padded(self, node: ops.TensorInput) -> bool:
        """A free axis needs no padding, unless the model has a mask for it."""
        if (axis := self._steps_axis(node)) is None:
            return len(node.kind.shape) == 3 and 1 not in node.kind.shape[:2]
        return isinstance(size := node.kind.shape[axis], int) or size in self._masked or self._finds_padding

    def _tensor(
        self, node: ops.TensorInput, free: dict[Length, int], style: Style, real: dict[Dim, int] | None
    ) -> Array:
        """``real`` collects how many slots of each size are no padding."""
        shape, axis = tuple(value_of(size, free) for size in node.kind.shape), self._steps_axis(node)
        if min(shape, default=1) < 1 or np.prod(shape, dtype=float) > _MAX_VALUES:
            raise InputError("these lengths do not suit the model")
        others = [place for place in range(len(shape)) if place != axis]
        if _is_mask(node):
            values = np.ones(shape)
        elif (node in self._indexed or np.dtype(node.kind.dtype).kind != "f") and style.values != "binary":
            sizes = [value_of(size, free) for size in self._indexed.get(node, ())]
            values = np.asarray(self._rng.integers(0 if sizes else 1, min(sizes, default=3), shape))
        elif self._cuts and len(shape) == 1 == 1 + len(node.axes):
            values = np.concatenate([usual.draw(self._rng, 1) for usual in self._cuts[node.name]])
        elif node in self._layers and style.values == "normal" and node.width != 4:
            centre, spread = self._layers[node]
            values = centre + spread * self._values(shape, style, None)
        else:
            values = self._values(shape, style, others[-1] if others else None)
        if real is not None and self._is_padded(node):
            if axis is None:
                values[self._rng.random(shape[:2]) < _EMPTY_CELLS] = 0
            else:
                count = real.setdefault(node.kind.shape[axis], self._occupied(shape[axis]))
                np.moveaxis(values, axis, 0)[count:] = 0
        if _is_mask(node) and "pad" in node.name.lower():  # torch's attention marks the padding.
            values = 1 - values
        return np.array(values, node.kind.dtype).reshape((1,) * node.kind.batched + shape)


def _is_mask(node: ops.TensorInput) -> bool:
    return "mask" in node.name.lower() or node.kind.dtype == "bool"


def _standardising(layer: ops.Dense) -> tuple[Array, Array]:
    """The centre and the spread of inputs that give a first layer sums of about 0 +- 1.

    The scaling of raw variables is often folded into it, and this undoes that.
    """
    weights = layer.weights.astype(np.float64)
    strength = np.sqrt(np.square(weights).mean(axis=1) * len(weights))
    spread = 1 / np.where(strength > 0, strength, 1)
    return spread * np.linalg.lstsq(spread * weights.T, -layer.bias, rcond=0.01)[0], spread


def _four_vectors(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """px, py, pz and E in GeV, of pions in a jet."""
    pt, eta, phi = rng.lognormal(1, 0.7, shape), rng.normal(0, 0.3, shape), rng.normal(0, 0.3, shape)
    return np.array(
        [pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), np.hypot(pt * np.cosh(eta), 0.14)]
    )


def _indexed_sizes(model: ForeignModel) -> dict[ops.Node, list[Dim]]:
    """For each input that holds indices, the sizes of the axes that they point into."""

    def carried(node: ops.Node) -> tuple[ops.Node, ...]:
        """The sources whose values may become this node's."""
        if isinstance(node, ops.Gather):
            return (node.x,)
        made_anew = ops.Nearest, ops.TopK, ops.Positions, ops.Dense, ops.Reduce, ops.ReduceColumns
        return () if isinstance(node, made_anew) or getattr(node, "compares", False) else node.sources

    found: dict[ops.Node, list[Dim]] = {}
    for node in model.nodes:
        if isinstance(node, ops.Gather | ops.Scatter):
            size = node.x.axes[getattr(node, "axis", 0)]
            if all(length.rule == "given" for length in lengths_in([size])):
                for source in set(ops.ordered([node.index], carried)) & set(model.tensors):
                    found.setdefault(source, []).append(size)
    return found
