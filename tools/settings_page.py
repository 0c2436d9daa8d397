"""Writes docs/settings.md from the settings classes: ``make settings``."""

import ast
import inspect
import itertools
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Kind = type[BaseModel]

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
INTRODUCTION = """<!-- Written by `make settings`. Edit the settings classes, not this page. -->
# Settings

`--config FILE.yaml` overrides the defaults, and `--set key=value` overrides the file. Dots nest keys in
either place, and values are YAML, so JSON works too. An unknown or repeated key is an error.
`1e-3` is a number, and `010` is ten.

```sh
hltml tau train --signal s*.root --background b*.root -o tau.onnx \\
    --config tau.yaml --set training.epochs=20 'network.head=[64, 32]'
```
"""
# A class that is used in several places has a section of its own, to which the others link.
SECTIONS = {
    "The task file": "training.task.settings:Task",
    "score": "hltml.task.score:ScoreSettings",
    "tau train": "training.tau.settings:TauSettings",
    "tau evaluate": "hltml.tau.evaluate:EvaluationSettings",
    "tau trigger": "hltml.tau.trigger.command:TriggerSettings",
    "flav train": "training.flavour.settings:FlavourSettings",
    "flav train with tracks": "training.flavour.settings:TrackSettings",
    "flav train with LCFI nets": "training.flavour.settings:NetSettings",
    "flav score": "hltml.flavour.models:TaggingSettings",
    "flav evaluate": "hltml.flavour.evaluate:EvaluateSettings",
    "flav compare": "hltml.flavour.compare:CompareSettings",
    "flav trigger": "hltml.flavour.trigger:TriggerSettings",
    "cert train": "training.cert.settings:CertSettings",
    "cert run": "hltml.cert.settings:RunSettings",
    "cert evaluate": "hltml.cert.settings:EvaluateSettings",
    "simulate tau": "samples.simulation.tau.settings:SimulationSettings",
    "simulate dqm": "samples.simulation.dqm.runs:SimulationSettings",
    "Training loop": "training.settings:TrainingSettings",
    "Boosting": "training.settings:Boosting",
    "Split": "training.splits:Split",
    "Tau selection": "samples.tau.labelled:Selection",
    "Tracks to tag inputs": "flavtag.settings:ChainSettings",
    "Jet input": "samples.jets.settings:InputSettings",
    "Histogram input": "samples.dqm.settings:InputSettings",
}
TITLES: dict[Kind, str] = {pkgutil.resolve_name(name): title for title, name in SECTIONS.items()}
_LONGEST_DEFAULT = 130


def _link(kind: Kind) -> str:
    return f"[{TITLES[kind]}](#{TITLES[kind].lower().replace(' ', '-')})"


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from _parts(inner)


def _is_group(part: Any) -> bool:
    return inspect.isclass(part) and get_origin(part) is None and issubclass(part, BaseModel)


def _description(kind: Kind, name: str) -> str:
    """That of the field, or the docstring under it, in the nearest class that has one."""
    for owner in (base for base in kind.__mro__ if _is_group(base) and name in base.model_fields):
        if text := owner.model_fields[name].description:
            return text
        (source,) = ast.parse(inspect.getsource(owner)).body
        for statement, following in itertools.pairwise(source.body):
            match statement, following:
                case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))) if field == name:
                    return re.sub(r"^[A-Z](?=[a-z ])", lambda first: first[0].lower(), text).removesuffix(".")
    return ""


def _typed(value: Any) -> str:
    """A default as it would be given."""
    plain = to_jsonable_python(value)
    if plain in (None, "", [], {}):
        return ""
    text = yaml.safe_dump([plain], default_flow_style=True, sort_keys=False, width=1e9).strip()[1:-1]
    return f"`{text}`" if len(text) <= _LONGEST_DEFAULT else f"`{text[:60].rpartition(',')[0]}, ...`"


def _rows(
    kind: Kind, default: BaseModel | None = None, prefix: str = "", known: tuple[Kind, ...] = ()
) -> Iterator[tuple[str, str, str]]:
    """The key, default and meaning of each setting, except those inherited from a `known` class."""
    for name, field in kind.model_fields.items():
        if known and name not in inspect.get_annotations(kind):
            continue
        own = None if field.is_required() else field.get_default(call_default_factory=True, validated_data={})
        value, meaning = getattr(default, name, own), _description(kind, name)
        parts = list(_parts(field.annotation))
        group = next(filter(_is_group, parts), None)
        if group in TITLES:
            changed = value.model_dump(exclude_defaults=True) if isinstance(value, BaseModel) else None
            yield prefix + name, _typed(changed), "; ".join(filter(None, (meaning, _link(group))))
        elif group:
            if meaning:
                yield prefix + name, "", meaning
            container = get_origin(field.annotation)
            step = ".NAME." if container is dict else "[]." if container in (tuple, list) else "."
            yield from _rows(group, value if isinstance(value, group) else None, prefix + name + step)
        else:
            choices = [f"`{choice}`" for p in parts if get_origin(p) is Literal for choice in get_args(p)]
            keyed = "by " if get_origin(field.annotation) is dict and choices else ""
            meaning = "; ".join(filter(None, (keyed + ", ".join(choices), meaning)))
            yield prefix + name, "required" if field.is_required() else _typed(value), meaning


def _section(kind: Kind) -> str:
    known = tuple(base for base in kind.__bases__ if base in TITLES)
    lines = [f"## {TITLES[kind]}", ""]
    if known:
        lines += [f"Those of {' and '.join(map(_link, known))}, and:", ""]
    lines += ["| key | default | meaning |", "|---|---|---|"]
    for key, *cells in _rows(kind, known=known):
        lines.append(
            "|".join(["", f"`{key}`", *(" ".join(c.split()).replace("|", "\\|") for c in cells), ""])
        )
    return "\n".join(lines) + "\n"


def page() -> str:
    """The text of the page."""
    return "\n".join([INTRODUCTION, *map(_section, TITLES)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
