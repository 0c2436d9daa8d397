"""Writes a model's libraries, headers and CMake config."""

import inspect
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import jinja2

from nn_core.encoding import Status
from nn_core.errors import InputError
from nn_core.kernels import interpreter
from nn_core.native import spelling
from nn_core.native.description import description
from nn_core.native.extension import Extension
from nn_core.native.interface import Interface, namespace_of
from nn_core.native.objects import Kernel, write_objects
from nn_core.native.targets import Target
from nn_core.native.toolchain import Toolchain
from nn_core.runtime.model import Model
from nn_core.runtime.plan import Plan, Program

MAX_LENGTH = 1 << 24
MAX_NAME = 100
UNSUPPORTED_CPU = 99  # The wrapper's own status. The interpreter's lie below it, and extensions' above.
# The default limit on lengths is the largest power of two whose workspace is within the usual budget. The
# larger budget serves to reach the particles of a large jet, and all the way for the edges of a graph.
_USUAL_BUDGET, _LARGER_BUDGET = 64 << 20, 256 << 20
_LARGE_JET, _LONGEST_SEQUENCE, _LONGEST_AXIS = 256, 4096, 1 << 20


@dataclass(frozen=True)
class Built:
    """``max_length`` is None if no object is too long."""

    name: str
    target: Target
    max_length: int | None
    workspace_bytes: int


def files_of(name: str) -> list[str]:
    return [f"lib{name}.so", f"lib{name}.a", f"{name}.h", f"{name}.hpp", f"{name}Config.cmake"]


def check_name(name: str) -> None:
    if not spelling.is_identifier(name) or len(name) > MAX_NAME:
        raise InputError(
            f"the name {name!r} starts each C function, so it takes a letter and then letters, digits and "
            f"underscores, {MAX_NAME} at most. Try {spelling.identifier(name)[:MAX_NAME]}."
        )


def build(
    model: Model,
    folder: Path,
    name: str,
    target: Target,
    max_length: int | None = None,
    extensions: Sequence[Extension] = (),
) -> Built:
    """Write `files_of` the name into a folder. The same arguments and tools give the same bytes."""
    check_name(name)
    toolchain, plan = Toolchain.find(target), Plan(model)
    program = _program(model, plan, max_length)
    bounded = not model.has_free_axes and _longest_used(model) <= program.capacity
    # Each extension has its own workspace behind the model's, and aligns it.
    more = max((each.workspace_bytes + interpreter.ALIGNMENT for each in extensions), default=0)
    built = Built(name, target, None if bounded else program.capacity, program.workspace_bytes + more)

    instructions = [Kernel.of(each.origin, each.name) for each in plan.instructions]
    run, *calls = (
        Kernel.of(function, function.__name__, function.__code__.co_argcount)
        for function in map(inspect.unwrap, [interpreter.run, *(each.kernel for each in extensions)])
    )
    kernels = dict.fromkeys(target.levels, instructions) | {target.levels[0]: [*instructions, run, *calls]}
    facts = {
        "name": name, "target": target.name, "cpus": [level.name for level in target.levels],
        "max_length": built.max_length, "workspace_bytes": built.workspace_bytes,
        "calls": {each.name: dict(each.description) for each in extensions},
    }  # fmt: skip
    data = {
        "description": description(model, facts),
        "program": program.words.astype("<i8").tobytes(),
        "constants": plan.constants.tobytes(),
        **{f"{each.name}_constants": each.constants for each in extensions},
    }
    sources = _environment(model, Interface(model), built, extensions)
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        for part, contents in data.items():
            (work / f"{part}.bin").write_bytes(contents)
        wrapper = sources.get_template("wrapper.c").render(
            data=data, instructions=instructions, run=run, calls=calls, model_bytes=program.workspace_bytes
        )
        (work / "wrapper.c").write_text(wrapper, encoding="ascii")
        for suffix in (".h", ".hpp", "Config.cmake"):
            text = sources.get_template(f"model{suffix}").render()
            (work / f"{name}{suffix}").write_text(text, encoding="utf-8")
        toolchain.link(work, name, "wrapper.c", write_objects(model, target, kernels, work))
        for file in files_of(name):
            shutil.copy(work / file, folder / file)
    return built


def _longest_used(model: Model) -> int:
    return max((node.most_steps for node in model.inputs.values() if node.sequence), default=0)


def _program(model: Model, plan: Plan, max_length: int | None) -> Program:
    if max_length is not None:
        if not 0 < max_length <= MAX_LENGTH:
            raise InputError(f"the greatest length must be from 1 to {MAX_LENGTH:,}, and not {max_length:,}")
        return plan.program(max_length)
    longest = _LONGEST_AXIS if model.has_free_axes else min(_longest_used(model), _LONGEST_SEQUENCE)
    has_edges = any(node.free_axes and node.kind.dtype in ("int64", "int32") for node in model.tensors)
    chosen = plan.program(plan.capacity)
    with suppress(InputError):  # It is beyond even the interpreter's limit.
        while chosen.capacity < longest:
            larger = plan.program(min(1 << chosen.capacity.bit_length(), longest))
            needed = has_edges or larger.capacity <= _LARGE_JET
            if larger.workspace_bytes > (_LARGER_BUDGET if needed else _USUAL_BUDGET):
                break
            chosen = larger
    return chosen


def _environment(
    model: Model, interface: Interface, built: Built, extensions: Sequence[Extension]
) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True,
    )  # fmt: skip
    statuses = {status.name: (status.value, status.message) for status in Status}
    statuses["UNSUPPORTED_CPU"] = UNSUPPORTED_CPU, "the library has no such code that this CPU can run"
    environment.filters["literal"] = spelling.literal
    environment.globals |= {
        **vars(built), "inputs": interface.inputs, "outputs": interface.outputs, "statuses": statuses,
        "space": namespace_of(built.name), "foreign": bool(model.tensors),
    }  # fmt: skip
    environment.globals["extensions"] = [
        (each, environment.from_string(each.template.read_text(encoding="utf-8"), {"extension": each}).module)
        for each in extensions
    ]
    return environment
