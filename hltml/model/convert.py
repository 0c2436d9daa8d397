"""``hltml model convert``: from any model that hltml reads to any form that it writes."""

import logging
import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hltml.model.files import load, path_of, tau_nets
from hltml.model.text import listed
from nn_core import InputError, Model
from nn_core.atomic import whole, whole_folder
from nn_core.formats import lcfi, lwtnn, profiles
from nn_core.onnx.write import to_onnx
from samples.sources import FileSpec, FileSpecs, expand, protect_inputs, writing

log = logging.getLogger(__name__)

Format = Literal["onnx", "lwtnn", "lcfi"]
Profile = Literal["athena", "cmssw"]
_SUFFIXES: dict[str, Format] = {".onnx": "onnx", ".json": "lwtnn", ".xml": "lcfi"}


@dataclass(frozen=True)
class Calibration:
    """How lwtnn tau networks get the flattening and the working points that their files lack.

    Attributes
    ----------
    signal : ntuples of true taus. With None the identifier gives raw scores only, and nothing passes.
    """

    signal: FileSpecs | None
    working_points: Literal["trigger", "offline"] = "trigger"
    branches: FileSpec | None = None


def convert(
    source: FileSpec,
    destination: FileSpec,
    *,
    to: Format | None = None,
    profile: Profile | None = None,
    name: str | None = None,
    calibration: Calibration | None = None,
) -> list[Path]:
    """Write a model in another form, and return the files written.

    Parameters
    ----------
    source : a model file, a bundled model, or a folder of the nine LCFI nets or of lwtnn tau networks
    destination : a file or, for the tau networks as lwtnn and the nine nets as LCFI XML, a folder
    to : by default, what the destination's suffix says
    profile : the framework whose signature an ONNX file gets. ``cmssw`` also writes ``*.preprocess.json``.
    name : the model's name in Athena; by default, the letters and digits of the destination's stem
    calibration : needed for a folder of tau networks, and for nothing else
    """
    target = Path(destination)
    form = to or _SUFFIXES.get(target.suffix.lower())
    if form is None or _SUFFIXES.get(target.suffix.lower(), form) != form:
        raise InputError(f"end {target} in .onnx, .json (lwtnn) or .xml (LCFI), or give a folder and --to")
    if (profile and form != "onnx") or (name and profile != "athena"):
        raise InputError("--profile applies to ONNX files only, and --name to --profile athena only")
    model = _model(source, calibration)

    files: Mapping[Path, bytes | str]
    if form == "onnx":
        files = _onnx(model, target, profile, name)
    elif form == "lwtnn":
        files = _tau_networks(model, target) if "tau" in model.metadata else {target: lwtnn.json_of(model)}
    else:
        files = _nine_nets(model, target) if "flavtag" in model.metadata else {target: _one_net(model)}

    origin = path_of(source)
    read: list[FileSpec] = [*origin.iterdir()] if origin.is_dir() else [origin]
    read += expand(calibration.signal) if calibration and calibration.signal else []
    for path in files:
        protect_inputs(path, read)
    _write(files, target)
    log.info("Wrote %s.", listed(list(files), 3))
    return list(files)


def _model(source: FileSpec, calibration: Calibration | None) -> Model:
    path = path_of(source)
    nets = tau_nets(path) if path.is_dir() else {}
    if nets and calibration:
        from hltml.model.assemble import assemble

        return assemble(nets, calibration.signal, calibration.working_points, calibration.branches)
    if nets:
        raise InputError(
            f"the lwtnn files in {path} hold no flattening and no working points. Give true taus to set them "
            "on (--signal FILE), or ask for --raw-scores alone"
        )
    if calibration:
        raise InputError(
            f"--signal and --raw-scores are for a folder of lwtnn tau networks, and {path} is none"
        )
    return load(source)


def _onnx(model: Model, target: Path, profile: Profile | None, name: str | None) -> dict[Path, bytes | str]:
    if profile == "athena":
        athena = profiles.Athena(model, name or re.sub(r"[^A-Za-z0-9]", "", target.stem) or "hltml")
        return {target: profiles.to_profile(athena).SerializeToString()}
    if profile == "cmssw":
        cmssw = profiles.Cmssw(model)
        side_file = target.with_suffix(".preprocess.json")
        return {side_file: cmssw.preprocess_json(), target: profiles.to_profile(cmssw).SerializeToString()}
    return {target: to_onnx(model).SerializeToString()}


def _tau_networks(model: Model, folder: Path) -> dict[Path, str]:
    from tauid.lwtnn import export

    nets = export(model)
    _require_folder(folder, "a tau identifier becomes a file for each network", "lwtnn")
    files = {folder / f"rnnid_{prongs}.json": lwtnn.json_of(net) for prongs, net in nets.items()}
    if others := [
        path for path in (tau_nets(folder).values() if folder.is_dir() else ()) if path not in files
    ]:
        raise InputError(f"{others[0]} is a network of another identifier; write to a folder without it")
    return files


def _nine_nets(model: Model, folder: Path) -> dict[Path, str]:
    from flavtag.nets import nets

    found = nets(model)
    _require_folder(folder, "a flavour tagger becomes nine files", "lcfi")
    log.info("The nets need Marlin to use the joint-probability parameters that `hltml model info` shows.")
    return {folder / f"{name}.xml": lcfi.xml_of(net, slots) for name, (slots, net) in found.items()}


def _require_folder(folder: Path, reason: str, form: Format) -> None:
    if folder.suffix.lower() in _SUFFIXES or folder.is_file():
        raise InputError(f"{reason}: give a folder rather than {folder}, and --to {form}")


def _one_net(model: Model) -> str:
    if len(model.outputs) > 1:
        raise InputError(f"an LCFIVertex net cannot hold the {len(model.outputs)} outputs of this model")
    (output,) = model.outputs.values()
    return lcfi.xml_of(output.node)


def _write(files: Mapping[Path, bytes | str], target: Path) -> None:
    """No file takes its place before all are written."""
    with writing(target), ExitStack() as stack:
        folder = None if target in files else stack.enter_context(whole_folder(target))
        for path, content in files.items():
            temporary = folder / path.name if folder else stack.enter_context(whole(path))
            temporary.write_bytes(content.encode() if isinstance(content, str) else content)
