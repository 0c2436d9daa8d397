"""What a model's name may stand for on the command line."""

import re
from pathlib import Path

import nn_core
from nn_core import InputError, LoadError, Model
from samples.bundled import bundled
from samples.io.sources import FileSpec
from tauid.layout import Net

BUNDLED = {
    "demo": "tau_model.onnx",
    "demo-flav": "flav_tracks.onnx",
    "demo-lcfi": "flav_lcfi.onnx",
    "demo-cert": "cert_model.onnx",
}

# As in rnnid_mc16d_config_3p.json, or deepset_config_mprong.json.
_PRONGS = re.compile(r"(?<![0-9a-z])([0-3]|m|multi)[-_]?p(?:rong)?(?![a-z0-9])")
_NETS: dict[str, Net] = {"0": "0p", "1": "1p", "2": "2p", "3": "3p", "m": "3p", "multi": "3p"}


def path_of(name: FileSpec) -> Path:
    return bundled(BUNDLED[name]) if isinstance(name, str) and name in BUNDLED else Path(name)


def load(name: FileSpec) -> Model:
    """A model file, a bundled model, or a folder of the nine LCFI nets."""
    path = path_of(name)
    if not path.is_dir():
        return nn_core.load(path)
    if tau_nets(path):
        raise InputError(f"{path} holds lwtnn tau networks; join them first, with `hltml model convert`")
    from flavtag.tagger import Tagger

    return Tagger.load(path).model


def tau_nets(folder: Path) -> dict[Net, Path]:
    """The JSON files of a folder whose names give a prong class."""
    found: dict[Net, Path] = {}
    for path in sorted(folder.iterdir()):
        name = path.name.lower()
        named = name.endswith((".json", ".json.gz")) and not name.startswith(".") and _PRONGS.search(name)
        if named and (other := found.setdefault(_NETS[named[1]], path)) != path:
            raise LoadError(f"{other} and {path} are for the same prong class; keep one in the folder")
    return found
