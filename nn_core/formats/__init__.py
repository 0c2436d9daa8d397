"""Model files. A file is recognised by its contents, whatever its name, and may be gzipped."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Sequence
from pathlib import Path

from nn_core.atomic import atomic_write
from nn_core.errors import LoadError, naming_model
from nn_core.formats.source import PathLike, contents, parse_json, parse_xml, text_of
from nn_core.runtime.model import Model

# Every ONNX file starts with the tag of its IR version, which is no character of a text.
_ONNX = b"\x08"
_OTHERS = {
    b"\x89HDF": "an HDF5 file, such as Keras writes; run lwtnn's converter on it first",
    b"PK\x03\x04": "a zip archive, such as torch and Keras write",
    b"\x7fELF": "a compiled library; to check one, give its model and --library",
    b"root\x00": "a ROOT file",
    b"\x80": "a pickle, which is never loaded",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    BOM_UTF16_LE: "UTF-16 text; save it as UTF-8",
    BOM_UTF16_BE: "UTF-16 text; save it as UTF-8",
}
_DUMP_STARTS = b"booster[0]:", b"binf"
_DUMP_WORDS = b'"nodeid":', b'"tree_structure":', b"\x06" + bytes(7) + b"gbtree"
_EXPECTED = "expected ONNX, lwtnn JSON, an LCFIVertex net, or a BDT of TMVA, XGBoost or LightGBM"


def load(path: PathLike, outputs: Sequence[str] | None = None) -> Model:
    """Read ONNX, lwtnn JSON, an LCFIVertex net in XML or text, or a BDT of TMVA, XGBoost or LightGBM.

    Parameters
    ----------
    outputs : the names of those to compute; by default, all

    Raises
    ------
    LoadError : the file is damaged, or uses a layer or an option that is not supported.
    """
    with naming_model(path):
        model = _recognised(contents(path), Path(path), outputs)
        return model if outputs is None or list(model.outputs) == list(outputs) else model.only(outputs)


def is_onnx(path: PathLike) -> bool:
    """Whether another runtime could take this file as it is."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(1) == _ONNX


def _recognised(data: bytes, path: Path, outputs: Sequence[str] | None) -> Model:
    """Each reader is imported when it is needed, to keep the first score quick."""
    if data.startswith(_ONNX):
        from nn_core.onnx.read import from_onnx

        return from_onnx(data, path, outputs)
    for start, what in _OTHERS.items():
        if data.startswith(start):
            raise LoadError(f"it is {what}")

    first = re.match(rb"(?:%s)?\s*(.?)" % BOM_UTF8, data)
    match first and first[1]:
        case b"":
            raise LoadError(f"it is empty; {_EXPECTED}")
        case b"{" if data.startswith(b"{L") or b'"gradient_booster"' in data:
            from nn_core.formats import ubjson, xgboost

            return xgboost.from_document(
                ubjson.parse(data) if data[1:2] == b"L" else parse_json(text_of(data))
            )
        case b"t" if re.match(rb"\W*tree\s+version=", data):
            from nn_core.formats import lightgbm

            return lightgbm.from_text(text_of(data))
        case _ if data.startswith(_DUMP_STARTS) or any(word in data[:100_000] for word in _DUMP_WORDS):
            raise LoadError(
                "it is a dump of trees, or XGBoost's old binary; use save_model, to JSON for XGBoost"
            )
        case b"{":
            from nn_core.formats import lwtnn

            return lwtnn.from_json(text_of(data))
        case b"<":
            return _from_xml(text_of(data))
        case bytes(digit) if digit.isdigit():
            from nn_core.formats import lcfi

            return lcfi.model_of(lcfi.from_text(text_of(data)))
    raise LoadError(f"it starts with {repr(data[:20])[1:]}; {_EXPECTED}")


def _from_xml(text: str) -> Model:
    from nn_core.formats import lcfi, tmva

    root = parse_xml(text)
    if root.tag == "MethodSetup":
        return tmva.from_xml(root)
    if root.tag == "NeuralNet":
        return lcfi.model_of(lcfi.from_xml(root))
    raise LoadError(f"it is XML with the root <{root.tag[:40]}>; {_EXPECTED}")


def save(model: Model, path: PathLike) -> None:
    """Write a model as one ONNX file."""
    from nn_core.onnx.write import onnx_bytes

    with atomic_write(path) as temporary:
        temporary.write_bytes(onnx_bytes(model))
