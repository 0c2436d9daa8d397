"""The one YAML reader, for settings and branch maps."""

import re
from collections.abc import Hashable
from os import PathLike
from pathlib import Path

import yaml

from nn_core.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, object]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# PyYAML follows YAML 1.1, in which 1e-3 is text and 010 is eight. People mean what YAML 1.2 says.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def _integer(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    if ":" in node.value:  # run:lumisection, not a number in base 60
        return str(node.value)
    return int(node.value) if node.value.lstrip("+-").isdigit() else loader.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _integer)


def _check_size(text: str, origin: str) -> None:
    """Count values as aliases would expand them, without expanding anything."""
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, _Loader):
        count += anchored.get(event.anchor, MAX_VALUES) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.ScalarEvent) and event.tag == "!":  # YAML would drop the "not" of "! x".
            raise InputError(f"{origin}: put quotes round '! {event.value:.60}', since it starts with !.")
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchored[anchor] = count - start
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{origin}: nested more than {MAX_DEPTH} levels deep, which is the limit.")
        if count > MAX_VALUES:
            raise InputError(
                f"{origin}: more than the limit of {MAX_VALUES:,} values, or an alias (*name) without"
                " its anchor. Put quotes round text that starts with *."
            )


def parse_yaml(text: str, origin: str) -> object:
    """The value of a YAML text; `origin` names it in messages."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    try:
        _check_size(text, origin)
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        if re.search(r"![^=]|\w\[", "".join(text.split("\n")[line - 1 : line])):
            advice = " Put quotes round an expression that starts with !, or has [ ] inside a list."
        raise InputError(f"{origin}, line {line}: not valid YAML: {error.problem}.{advice}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin}: not valid YAML: {error}") from error
    if len(documents) > 1:
        raise InputError(f"{origin}: holds {len(documents)} YAML documents. Remove the '---' between them.")
    return documents[0] if documents else None


def read_yaml(path: str | PathLike[str]) -> dict[str, object]:
    """The ``key: value`` pairs of a YAML file. An empty file has none."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB for a YAML file.")
    content = parse_yaml(text, str(path))
    if not isinstance(content, dict | None):
        raise InputError(f"{path}: expected lines of 'key: value', with a space after each colon.")
    return {str(key): value for key, value in (content or {}).items()}
