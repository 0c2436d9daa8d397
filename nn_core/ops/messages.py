"""The messages of an ONNX file, without the rest of the package, whose import takes half a second."""

from __future__ import annotations

import runpy
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray


def _schema() -> Any:
    package = find_spec("onnx")
    assert package is not None and package.origin is not None
    file = Path(package.origin).with_name("onnx_ml_pb2.py")  # The layout is onnx's own, and may change.
    found = runpy.run_path(str(file)) if file.is_file() else {}
    return SimpleNamespace(**found) if "ModelProto" in found else import_module("onnx")


if TYPE_CHECKING:
    import onnx as schema
else:
    schema = _schema()

__all__ = ["attribute", "node", "schema", "set_properties", "tensor", "value_info"]
_ELEMENTS = {"float32": "FLOAT", "float64": "DOUBLE"}
# By NumPy's letter for a kind of value: the attribute's type, and its field.
_ATTRIBUTES = {
    "b": ("INT", "i"), "i": ("INT", "i"), "u": ("INT", "i"), "f": ("FLOAT", "f"), "U": ("STRING", "s"),
}  # fmt: skip


def tensor(values: NDArray[Any], name: str) -> schema.TensorProto:
    element = getattr(schema.TensorProto, _ELEMENTS.get(values.dtype.name, values.dtype.name.upper()))
    data = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    return schema.TensorProto(name=name, dims=values.shape, data_type=element, raw_data=data)


def value_info(name: str, element: int, shape: Sequence[int | str] | None = None) -> schema.ValueInfoProto:
    info = schema.ValueInfoProto(name=name)
    info.type.tensor_type.elem_type = element
    for size in shape or ():
        info.type.tensor_type.shape.dim.add(**{"dim_param" if isinstance(size, str) else "dim_value": size})
    return info


def attribute(name: str, value: Any) -> schema.AttributeProto:
    """From a graph, a tensor, a number, a text, or a list of numbers or texts."""
    if isinstance(value, schema.GraphProto):
        return schema.AttributeProto(name=name, type="GRAPH", g=value)
    if isinstance(value, schema.TensorProto):
        return schema.AttributeProto(name=name, type="TENSOR", t=value)
    array = np.asarray(value)
    kind, field = _ATTRIBUTES[array.dtype.kind]
    items = array.astype({"INT": np.int64, "FLOAT": float, "STRING": bytes}[kind]).tolist()
    content: dict[str, Any] = (
        {"type": f"{kind}S", f"{kind.lower()}s": items} if array.ndim else {"type": kind, field: items}
    )
    return schema.AttributeProto(name=name, **content)


def node(
    kind: str, inputs: Sequence[str], outputs: Sequence[str], name: str | None = None, **attributes: Any
) -> schema.NodeProto:
    made = schema.NodeProto(
        op_type=kind, input=inputs, output=outputs, name=name, domain=attributes.pop("domain", None)
    )
    made.attribute.extend(
        attribute(key, value) for key, value in sorted(attributes.items()) if value is not None
    )
    return made


def set_properties(model: schema.ModelProto, properties: Mapping[str, str]) -> None:
    del model.metadata_props[:]
    for key, value in properties.items():
        model.metadata_props.add(key=key, value=value)
