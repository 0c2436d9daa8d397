"""The neural nets of LCFIVertex, as XML or plain text."""

from nn_core.atomic import atomic_write
from nn_core.errors import naming_model
from nn_core.formats.lcfi.graph import build
from nn_core.formats.lcfi.net import Net
from nn_core.formats.lcfi.syntax import from_text, from_xml, to_xml
from nn_core.formats.lcfi.tracing import trace
from nn_core.formats.source import PathLike, contents, parse_xml, text_of
from nn_core.ops import Input, Node, Variable
from nn_core.runtime.model import Model

__all__ = ["attach", "from_text", "from_xml", "model_of", "read", "write", "xml_of"]


def model_of(net: Net) -> Model:
    """The file names no variables, so input ``x`` has ``x0``, ``x1`` and so on. The output is ``y``."""
    x = Input("x", tuple(Variable(f"x{index}") for index in range(len(net.normalisers))))
    return Model({"y": build(net, x)}, {"source": {"format": "LCFIVertex"}})


def read(path: PathLike) -> Model:
    """One net as a model of its own."""
    with naming_model(path):
        return model_of(_net(path))


def attach(path: PathLike, source: Node) -> Node:
    """The output of a net that reads the columns of ``source``."""
    with naming_model(path):
        return build(_net(path), source)


def xml_of(output: Node, source: Node | None = None) -> str:
    """The layers between ``source``, by default the graph's input, and ``output``, as Marlin reads them."""
    return to_xml(trace(output, source))


def write(output: Node, path: PathLike, source: Node | None = None) -> None:
    """Save `xml_of` to a file."""
    text = xml_of(output, source)
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _net(path: PathLike) -> Net:
    text = text_of(contents(path))
    return from_xml(parse_xml(text)) if text.lstrip().startswith("<") else from_text(text)
