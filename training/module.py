"""A user's own torch module as a node that the loop trains, and its way back into the core through ONNX."""

import hashlib
import io
import runpy
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nn_core import InputError, LoadError, ops
from nn_core.onnx.embedded import Embedded
from nn_core.ops.node import Array, Shape

MASK = "_mask"
_OPSET, _EXAMPLES = 17, 3


@dataclass(frozen=True, eq=False, repr=False)
class TorchModule(ops.Node):
    """``Class(widths, outputs)`` of a Python `file`. Its ``forward`` takes the `tensors` in a dict by name.

    `matrices` holds the weights that decay. `vectors` holds the other parameters and then the buffers, so
    that a batch norm's statistics are averaged and checkpointed with the weights that they belong to.
    `digest` is of the file: a changed one does not resume from a checkpoint.
    """

    file: str
    name: str
    digest: str
    seed: int
    names: tuple[str, ...]
    tensors: tuple[ops.Node, ...]
    outputs: int
    matrices: Array
    vectors: Array
    trainable = ("matrices", "vectors")

    @classmethod
    def of(cls, given: str, features: Mapping[str, ops.Node], outputs: int, seed: int) -> "TorchModule":
        """`given` is ``FILE:CLASS``. Each sequence is padded with zeros to its limit, and gets a mask."""
        tensors = {}
        for key, x in features.items():
            tensors[key] = _padded(x) if x.steps else x
            if x.steps:
                tensors[key + MASK] = _padded(ops.Repeat(ops.Constant.of(1), x.sequence_input))
        file, _, name = given.rpartition(":")
        digest, empty = hashlib.sha256(Path(file).read_bytes()).hexdigest(), np.zeros(0)
        blank = cls(file, name, digest, seed, tuple(tensors), tuple(tensors.values()), outputs, empty, empty)
        matrices, vectors = (
            np.concatenate([[], *(x.numpy(force=True).ravel() for x in group.values())]).astype(np.float32)
            for group in blank._groups
        )
        node = replace(blank, matrices=matrices[None], vectors=vectors)
        node.imported()  # refuses what could not be deployed, before it is trained
        return node

    def check(self) -> Shape:
        return self.outputs, None

    def find_axes(self) -> tuple[()]:
        return ()

    def reference(self, batch: Any, operands: list[Array]) -> Array:
        raise LoadError("a torch module runs in the core only once it is imported")

    def lower(self, stage: Any, operands: list[Any]) -> Any:
        return self.reference(stage, operands)

    @cached_property
    def _module(self) -> "_ByName":
        widths = {name: x.width for name, x in zip(self.names, self.tensors, strict=True)}
        # That shortcut, which attention takes in validation, gives other values for padding than the export.
        torch.backends.mha.set_fastpath_enabled(False)
        with self._blaming("could not be made"), torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            if (made := _run(self.file).get(self.name)) is None:
                raise NameError("the file does not define it")
            own = {name: width for name, width in widths.items() if not _is_mask(name, self.names)}
            return _ByName(made(own, self.outputs), self.names)

    @cached_property
    def _groups(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        learnt = {name: x for name, x in self._module.named_parameters() if x.requires_grad}
        buffers = {name: x for name, x in self._module.named_buffers() if x.is_floating_point()}
        matrices: dict[str, Tensor] = {name: x for name, x in learnt.items() if x.ndim > 1}
        return matrices, {name: x for name, x in learnt.items() if x.ndim <= 1} | buffers

    def _state(self, own: Mapping[str, Tensor]) -> dict[str, Tensor]:
        state = {}
        for key, group in zip(self.trainable, self._groups, strict=True):
            pieces = own[key].flatten().split_with_sizes([x.numel() for x in group.values()])
            for (name, x), piece in zip(group.items(), pieces, strict=True):
                state[name] = (piece if x.requires_grad else piece.data).view(x.shape)
        return state

    def forward(self, tensors: list[Tensor], own: Mapping[str, Tensor]) -> Tensor:
        module = self._module.to(tensors[0].device).train(torch.is_grad_enabled())
        with self._blaming("failed"):
            result: Tensor = torch.func.functional_call(module, self._state(own), tuple(tensors))
        return result

    def imported(self) -> Embedded:
        """With the present weights, as a node of the core."""
        module, file = self._module.cpu().eval(), io.BytesIO()
        state = self._state({key: torch.tensor(getattr(self, key)) for key in self.trainable})
        module.load_state_dict(state, strict=False)
        example = tuple(torch.ones(_EXAMPLES, *x.axes, x.width) for x in self.tensors)  # type: ignore[arg-type]
        with self._blaming("failed"):
            if (shape := tuple(module(*example).shape)) != (_EXAMPLES, self.outputs):
                raise ValueError(
                    f"for {_EXAMPLES} objects it gave {shape}; expected {_EXAMPLES, self.outputs}"
                )
        # The newer exporter cannot write the opset that CMSSW's onnxruntime reads.
        with self._blaming("cannot be deployed"), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module, example, file, dynamo=False, opset_version=_OPSET, input_names=list(self.names),  # type: ignore[arg-type]
                dynamic_axes={name: {0: "n"} for name in self.names},
            )  # fmt: skip
            return Embedded.of(file.getvalue(), dict(zip(self.names, self.tensors, strict=True)))

    @contextmanager
    def _blaming(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == self.file]
            where = f"{self.file}, line {lines[-1]}" if lines else self.file
            raise InputError(f"{where}: {self.name} {what}. {type(error).__name__}: {error}") from error


class _ByName(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *tensors: Tensor) -> Any:
        given = zip(self.names, tensors, strict=True)
        return self.module({name: x[..., 0] > 0 if _is_mask(name, self.names) else x for name, x in given})


def _run(file: str) -> dict[str, Any]:
    """As a script does, it may import the files beside it."""
    sys.path.insert(0, folder := str(Path(file).parent))
    try:
        return runpy.run_path(file)
    finally:
        sys.path.remove(folder)


def _is_mask(name: str, names: Sequence[str]) -> bool:
    return name.endswith(MASK) and name.removesuffix(MASK) in names


def _padded(x: ops.Node) -> ops.Node:
    return ops.Padded(x, x.sequence_input.most_steps, np.zeros(x.width))
