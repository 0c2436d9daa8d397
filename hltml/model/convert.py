"""``hltml model convert``: from any model that hltml reads to any form that it writes."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from hltml.model.files import load, path_of, tau_nets
from hltml.model.text import listed
from nn_core import InputError, Model
from nn_core.formats import lcfi, lwtnn
from nn_core.formats.rescale import in_units
from nn_core.onnx.write import to_onnx
from samples.io.branch_map import parse_units
from samples.io.outputs import OutputFolder, Recogniser, is_text, model_of, output_file, systems_of
from samples.io.sources import FileSpec, FileSpecs, expand, protect_inputs
from tauid.card import Card

log = logging.getLogger(__name__)

Format = Literal["onnx", "lwtnn", "lcfi"]
Profile = Literal["athena", "cmssw"]
_SUFFIXES: dict[str, Format] = {".onnx": "onnx", ".json": "lwtnn", ".xml": "lcfi"}


def convert(
    source: FileSpec,
    destination: FileSpec,
    *,
    to: Format | None = None,
    profile: Profile | None = None,
    name: str | None = None,
    units: str | Sequence[str] | None = None,
    signal: FileSpecs | None = None,
    raw_scores: bool = False,
    working_points: Literal["trigger", "offline"] = "trigger",
    branches: FileSpec | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a model in another form, and return the files written.

    Parameters
    ----------
    source : a model file, a bundled model, or a folder of the nine LCFI nets or of lwtnn tau networks
    destination : a file or, for the tau networks as lwtnn and the nine nets as LCFI XML, a folder
    to : by default, what the destination's suffix says
    profile : the framework whose signature an ONNX file gets. ``cmssw`` also writes ``*.preprocess.json``.
        With ``athena`` a tau identifier becomes a file for each network, and their flattening.
    name : the model's name in Athena; by default, the letters and digits of the destination's stem
    units : those that an ONNX file is to take, such as ``"GeV,cm"``; by default, the model's own
    signal, working_points, branches : for a folder of tau networks, which hold no flattening and no working
        points: ntuples of true taus to set them on, the efficiencies, and a YAML file of branch names
    raw_scores : join such a folder without them. The flat score is then NaN, and nothing passes.
    """
    target = Path(destination)
    form = to or _SUFFIXES.get(target.suffix.lower())
    if form is None or _SUFFIXES.get(target.suffix.lower(), form) != form:
        raise InputError(f"end {target} in .onnx, .json (lwtnn) or .xml (LCFI), or give a folder and --to")
    if (profile and form != "onnx") or (name and profile != "athena"):
        raise InputError("--profile applies to ONNX files only, and --name to --profile athena only")
    origin = path_of(source)
    if nets := tau_nets(origin) if origin.is_dir() else {}:
        from hltml.model.assemble import assemble

        if bool(signal) == raw_scores:
            raise InputError(
                f"the lwtnn files in {origin} hold no flattening and no working points. Either give true "
                "taus to set them on (--signal FILE), or ask for --raw-scores"
            )
        model = assemble(nets, signal or None, working_points, branches)
    elif signal or raw_scores:
        raise InputError(
            f"--signal and --raw-scores are for a folder of lwtnn tau networks, not for {origin}"
        )
    else:
        model = load(source)
    if model.tensors:
        raise InputError(
            f"{origin} is another program's ONNX file, and is not converted: the frameworks run it as it is. "
            "For C and C++, use `hltml model compile`"
        )
    if units and form != "onnx":
        raise InputError("--units applies to ONNX files only; the other formats have their framework's")
    model = _prepared(
        model, parse_units(units if isinstance(units, str) else [*units], "--units") if units else ()
    )

    files: Mapping[Path, bytes | str]
    name = name or re.sub(r"[^A-Za-z0-9]", "", target.stem) or "hltml"
    if profile == "athena" and Card.describes(model):
        files = _tau_onnx(model, target, name, units)
    elif form == "onnx":
        files = _onnx(model, target, profile, name)
    elif form == "lwtnn":
        files = _tau_networks(model, target) if Card.describes(model) else {target: lwtnn.json_of(model)}
    else:
        files = _lcfi(model, target)

    read: list[FileSpec] = [*origin.iterdir()] if origin.is_dir() else [origin]
    read += expand(signal) if signal else []
    for path in files:
        protect_inputs(path, read)
    if target in files:
        _write_files(files, target, model_of(systems_of(model)) if form == "onnx" else is_text, overwrite)
    else:
        with OutputFolder(
            next(iter(files)).parent, f"{form} networks", overwrite=overwrite
        ).staged() as staged:
            for path, content in files.items():
                _write(staged / path.name, content)
    log.info("Wrote %s.", listed(list(files), 3))
    return list(files)


def _prepared(model: Model, units: Sequence[str]) -> Model:
    """The model in these units. An older tau identifier gains the rule on impossible values."""
    if not Card.describes(model):
        stated = any(column.unit for node in model.inputs.values() for column in node.columns)
        if units and (systems_of(model) or not stated):
            raise InputError(
                "--units applies to tau identifiers, and to plain graphs whose inputs state a unit"
            )
        return in_units(model, units) if units else model
    from tauid.graph import exported
    from training.seen import Seen

    new, seen = exported(model, units), Seen.by(model)
    return Model(new.outputs, {**new.metadata, **seen.metadata()}, tuple(new.inputs.values()))


def _onnx(model: Model, target: Path, profile: Profile | None, name: str) -> dict[Path, bytes | str]:
    if profile is None:
        return {target: to_onnx(model).SerializeToString()}
    from nn_core.formats import profiles

    if profile == "athena":
        athena = profiles.Athena(model, name)
        return {target: profiles.to_profile(athena).SerializeToString()}
    cmssw = profiles.Cmssw(model)
    side_file = target.with_suffix(".preprocess.json")
    return {side_file: cmssw.preprocess_json(), target: profiles.to_profile(cmssw).SerializeToString()}


def _tau_onnx(model: Model, target: Path, name: str, units: object) -> dict[Path, bytes | str]:
    from hltml.model.athena import onnx_files

    if units:
        raise InputError("Athena's tau tool gives MeV and mm, so --units does not apply")
    log.info("Athena's tau tool takes a file for each network, and has no BDT to fall back on.")
    folder = target.parent if target.suffix.lower() == ".onnx" else target
    return {folder / path: content for path, content in onnx_files(model, target.stem, name).items()}


def _tau_networks(model: Model, folder: Path) -> dict[Path, bytes | str]:
    from hltml.model.athena import lwtnn_files

    files = {folder / path: content for path, content in lwtnn_files(model).items()}
    _require_folder(folder, "a tau identifier becomes a file for each network", "lwtnn")
    if others := [
        path for path in (tau_nets(folder).values() if folder.is_dir() else ()) if path not in files
    ]:
        raise InputError(f"{others[0]} is a network of another identifier; write to a folder without it")
    return files


def _lcfi(model: Model, folder: Path) -> dict[Path, str]:
    """The nine files of a flavour tagger, or one file for any other model."""
    from flavtag.nets import nets
    from flavtag.tagger import SIDE_FILE, TaggerCard, side_file

    if not TaggerCard.describes(model):
        return {folder: _one_net(model)}
    found = nets(model)
    _require_folder(folder, "a flavour tagger becomes nine files", "lcfi")
    log.info("The nets need Marlin to use the joint-probability parameters in %s.", SIDE_FILE)
    files = {folder / f"{name}.xml": lcfi.xml_of(net, slots) for name, (slots, net) in found.items()}
    return files | {folder / SIDE_FILE: side_file(model)}


def _require_folder(folder: Path, reason: str, form: Format) -> None:
    if folder.suffix.lower() in _SUFFIXES or folder.is_file():
        raise InputError(f"{reason}: give a folder rather than {folder}, and --to {form}")


def _one_net(model: Model) -> str:
    if len(model.outputs) > 1:
        raise InputError(f"an LCFIVertex net cannot hold the {len(model.outputs)} outputs of this model")
    (output,) = model.outputs.values()
    return lcfi.xml_of(output.node)


def _write_files(
    files: Mapping[Path, bytes | str], target: Path, is_earlier: Recogniser, overwrite: bool
) -> None:
    """A model and its side files. None takes its place before all are written."""

    def came_with_target(side_file: Path) -> bool:
        from nn_core.formats import profiles

        earlier = target.is_file() and is_earlier(target) and profiles.KEY.encode() in target.read_bytes()
        return earlier and side_file.stat().st_mtime <= target.stat().st_mtime

    with ExitStack() as stack:
        # The stack unwinds backwards, and a side file is judged by the model that is about to go.
        temporary = {
            path: stack.enter_context(
                output_file(path, is_earlier if path == target else came_with_target, overwrite)
            )
            for path in reversed([*files])
        }
        for path, content in files.items():
            _write(temporary[path], content)


def _write(path: Path, content: bytes | str) -> None:
    path.write_bytes(content.encode() if isinstance(content, str) else content)
