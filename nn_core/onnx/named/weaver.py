"""weaver's ``preprocess.json``, understood as CMSSW's producers understand it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from nn_core.errors import LoadError
from nn_core.onnx.named.preprocessing import (
    MAX_LENGTH,
    Feature,
    Filling,
    Group,
    Preprocessing,
    is_row,
    steps_axes,
)
from nn_core.ops.inputs import TensorInput

Number = Annotated[float, Field(gt=-3e38, lt=3e38)]
Count = Annotated[int, Field(ge=0, le=MAX_LENGTH)]
_STEM = re.compile(r"(?:(.*)_)?(?:points|features|vectors|mask)")


class VarInfo(BaseModel):
    median: Number
    norm_factor: Number
    replace_inf_value: Number
    lower_bound: float
    upper_bound: float
    pad: Number = 0


class TensorInfo(BaseModel):
    """It has one length, or the two ends of a range, or none if it holds the object's own variables."""

    var_names: list[str] = Field(min_length=1)
    var_infos: dict[str, VarInfo]
    var_length: Count | None = None
    min_length: Count | None = None
    max_length: Count | None = None


class SideFile(BaseModel):
    """Each tensor is described under its own name, beside keys that mean nothing here."""

    model_config = ConfigDict(extra="allow")

    input_names: list[str]
    output_names: list[str] = []


def from_side_file(text: str, tensors: Sequence[TensorInput], origin: str) -> Preprocessing:
    side, nodes = SideFile.model_validate_json(text), {node.name: node for node in tensors}
    if set(side.input_names) != set(nodes):
        raise LoadError(f"it is for a model with the inputs {side.input_names}; this one has {list(nodes)}")
    described = {name: (side.model_extra or {}).get(name) for name in side.input_names}
    infos = TypeAdapter(dict[str, TensorInfo]).validate_python(described)
    singles = [_alone(nodes[name], info) for name, info in infos.items()]
    groups: list[Group] = []
    for one in sorted(singles, key=lambda single: single.fillings[0].is_mask):
        if partner := _partner(one, groups, nodes):
            groups[groups.index(partner)] = replace(partner, fillings=partner.fillings + one.fillings)
        else:
            groups.append(one)
    return Preprocessing(origin, tuple(_named(group, groups) for group in groups), tuple(side.output_names))


def _feature(name: str, tensor: TensorInfo) -> Feature:
    if name not in tensor.var_infos:
        raise LoadError(f"the variable {name!r} has no entry in var_infos")
    info = tensor.var_infos[name]
    if not info.lower_bound <= info.upper_bound:
        raise LoadError(f"the lower_bound of {name!r} is above its upper_bound")
    return Feature(name, **info.model_dump())


def _alone(node: TensorInput, info: TensorInfo) -> Group:
    """Features come first, as in ``(jets, features, particles)``, unless the shape rules that out."""
    features = tuple(_feature(name, info) for name in info.var_names)
    least, most = (info.var_length,) * 2 if info.var_length else (info.min_length, info.max_length)
    if not most and is_row(node, len(features)):
        return Group(node.name, (Filling(node.name, features),))
    if not most or least is None or least > most:
        raise LoadError(f"{node.name!r} needs a var_length, or a min_length and a max_length no smaller")
    for axis in reversed(steps_axes(node, len(features))):
        if not isinstance(size := node.kind.shape[axis], int) or size == most:
            least = most if isinstance(size, int) else least
            return Group(node.name, (Filling(node.name, features, axis),), True, least, most)
    raise LoadError(
        f"{len(features)} variables for up to {most} steps do not fit the input {node.name!r}, {node.kind}"
    )


def _stem(filling: Filling) -> str | None:
    found = _STEM.fullmatch(filling.tensor)
    return found and (found[1] or "particles")


def _partner(one: Group, groups: list[Group], nodes: dict[str, TensorInput]) -> Group | None:
    """The group whose steps a tensor shares. The file does not say, but its names and its axes do."""
    (own,) = one.fillings
    size, lengths = own.size_in(nodes[own.tensor]), (one.min_length, one.max_length)
    alike = [group for group in groups if one.sequence and (group.min_length, group.max_length) == lengths]
    related = [
        group
        for group in alike
        if set(one.variables) & set(group.variables)
        or {_stem(own)} & set(map(_stem, group.fillings)) - {None}
    ]
    same_axis = [group for group in alike if any(f.size_in(nodes[f.tensor]) == size for f in group.fillings)]
    return next(iter(related + same_axis * (own.is_mask or one.min_length < one.max_length)), None)


def _named(group: Group, groups: list[Group]) -> Group:
    """``pf`` for pf_points, pf_features and pf_mask. One step and no mask mean the jet's own variables."""
    stem, others = _stem(group.fillings[0]), [other for other in groups if other is not group]
    if stem and not any(stem in (other.name, _stem(other.fillings[0])) for other in others):
        group = replace(group, name=stem)
    return (
        replace(group, sequence=False)
        if group.min_length == group.max_length == 1 and not group.masks
        else group
    )
