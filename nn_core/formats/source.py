"""What all readers share: getting a file's contents within limits, and parsing them."""

import gzip
import json
import math
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from nn_core.errors import LoadError, within

PathLike = str | os.PathLike[str]

MAX_BYTES = 256 << 20
"""Of a model file, after decompression."""
MAX_ELEMENTS = 4_000_000
"""XML tags, or JSON lists and objects. Each takes far more memory than its few bytes in the file."""
MAX_LAYERS = 10_000
MAX_WIDTH = 65_535
MAX_PARAMETERS = 20_000_000


def contents(path: PathLike) -> bytes:
    """The bytes of a file, decompressed if it is gzipped."""
    try:
        with Path(path).open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            blocks = []
            while block := stream.read(1 << 20):
                blocks.append(block)
                within(len(blocks), MAX_BYTES >> 20, "MiB")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise LoadError(f"the gzip stream is damaged or cut short ({error})") from None
    except OSError as error:
        raise LoadError(f"cannot be read: {error.strerror}") from None
    return b"".join(blocks)


def text_of(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LoadError(f"it is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def parse_json(text: str, objects: Callable[[list[tuple[str, Any]]], object] | None = None) -> Any:
    """`objects` makes each object from its pairs."""
    if len(text) > MAX_ELEMENTS:
        within(sum(map(text.count, "[{:")), MAX_ELEMENTS, "JSON lists, objects and keys")
        within(text.count(","), MAX_PARAMETERS, "values")
    try:
        return json.loads(text, object_pairs_hook=objects)
    except RecursionError:
        raise LoadError("the JSON is nested too deeply to be a model") from None
    except ValueError as error:
        raise LoadError(f"the JSON is damaged or cut short ({error})") from None


def parse_xml(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text or "<!ATTLIST" in text:
        raise LoadError("it declares XML entities or attribute defaults, which are never expanded")
    within(text.count("<"), MAX_ELEMENTS, "XML tags")
    try:
        # TMVA accepts white space before the XML declaration, and real files have it.
        return ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise LoadError(f"the XML is damaged or cut short ({error})") from None


def number(word: str | None, what: str) -> float:
    """A number that float32 can hold, or a fault that says what was expected."""
    try:
        value = float(word or "")
    except ValueError:
        value = math.nan
    if not abs(value) < 3.4e38:
        raise LoadError(f"{what} is {_shown(word)}; expected a finite number such as 0.25")
    return value


def integer(word: str | None, what: str) -> int:
    try:
        return int(word or "")
    except ValueError:
        raise LoadError(f"{what} is {_shown(word)}; expected a whole number") from None


def _shown(word: str | None) -> str:
    return "missing" if word is None else repr(word[:40])
