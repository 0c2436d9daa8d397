"""``--config FILE.yaml`` and ``--set key=value``, checked against a command's settings."""

import difflib
import typing
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nn_core.errors import InputError
from samples.io.yaml_input import parse_yaml, read_yaml

Settings = TypeVar("Settings", bound=BaseModel)


def load_settings(
    kind: type[Settings],
    config: str | PathLike[str] | None = None,
    overrides: Sequence[str] | None = None,
) -> Settings:
    """Build settings from their defaults, then a YAML file, then ``key=value`` overrides.

    Parameters
    ----------
    kind
        A pydantic model that forbids unknown keys.
    config
        A YAML file. Keys that it leaves out keep their defaults, inside nested sections too.
    overrides
        Such as ``"loop.epochs=20"``. Dots nest keys, and the value is YAML.
    """
    values = read_yaml(config) if config is not None else {}
    for key in [key for key in values if "." in key]:  # written as --set spells it
        given: object = values
        for part in key.split("."):
            given = given.get(part) if isinstance(given, dict) else None
        if given is not None:
            raise InputError(f"{config}: {key} is given twice.")
        value = values.pop(key)
        values = _assign(values, key.split("."), value)
    for override in overrides or ():
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: expected key=value.")
        values = _assign(values, key.strip().split("."), parse_yaml(text, f"--set {key}"))
    try:
        return kind.model_validate(_over_defaults(kind, values))
    except ValidationError as error:
        origin = f"{config} with --set" if config and overrides else config or "--set"
        faults = "; ".join(_describe(kind, fault) for fault in error.errors())
        raise InputError(f"{origin}: {faults}") from error


def _assign(section: object, keys: Sequence[str], value: object) -> dict[str, object]:
    """A copy of `section` with one value set: YAML aliases may share the original."""
    copy = dict(section) if isinstance(section, dict) else {}
    copy[keys[0]] = _assign(copy.get(keys[0]), keys[1:], value) if keys[1:] else value
    return copy


def _over_defaults(kind: type[BaseModel], values: Mapping[str, object]) -> dict[str, object]:
    """Fill partly given sections from the field's own default, which may differ from its class's."""
    filled = dict(values)
    for name, field in kind.model_fields.items():
        given = values.get(name)
        if name in values and isinstance(given, dict | None):
            default = field.get_default(call_default_factory=True, validated_data={})
            if isinstance(default, BaseModel) and (given is not None or field.annotation is type(default)):
                chosen = {key: getattr(default, key) for key in default.model_fields_set}
                filled[name] = chosen | _over_defaults(type(default), given or {})
    return filled


def _keys(annotation: object, prefix: str = "") -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield prefix + name
            yield from _keys(field.annotation, f"{prefix}{name}.")
    for inner in typing.get_args(annotation):
        yield from _keys(inner, prefix)


def _describe(kind: type[BaseModel], fault: ErrorDetails) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        known = list(dict.fromkeys(_keys(kind)))
        close = [name for name in known if name.endswith(f".{key}")]
        close = close or difflib.get_close_matches(key.lower(), known, n=1)
        advice = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(known)}"
        return f"there is no setting {key!r}; {advice}"
    problem = fault["msg"].removeprefix("Value error, ")
    if not key:
        return problem
    found = "" if fault["type"] == "missing" else f" is {fault['input']!r:.60}"
    return f"{key}{found}: {problem[0].lower()}{problem[1:]}"
