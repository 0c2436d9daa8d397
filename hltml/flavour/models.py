"""What ``--model`` may name for the flavour commands."""

from dataclasses import replace
from pathlib import Path

from flavtag import ChainSettings, Tagger
from nn_core.errors import InputError
from nn_core.settings import Strict
from samples.bundled import bundled
from samples.io.sources import FileSpec
from samples.jets.settings import InputSettings

BUNDLED = {"demo": "flav_tracks.onnx", "demo-lcfi": "flav_lcfi.onnx"}


class TaggingSettings(Strict):
    """The settings of a command that applies a model. What ``chain`` does not set is the model's own."""

    input: InputSettings = InputSettings()
    chain: ChainSettings = ChainSettings()


def model_files(model: FileSpec) -> list[Path]:
    """The files that a model consists of."""
    path = _path(model)
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]


def load_tagger(model: FileSpec, chain: ChainSettings | None = None) -> Tagger:
    """Load ``demo``, ``demo-lcfi``, a model file or a folder of nets.

    Those values of `chain` that were set explicitly take the place of the model's own.
    """
    tagger = Tagger.load(_path(model))
    if chain is None:
        return tagger
    if tagger.settings.neutrals and "neutrals" in chain.model_fields_set and not chain.neutrals:
        raise InputError(
            f"{model} was trained with neutral particles, and its tags would be wrong without them."
            " chain.neutrals=false is a setting for `hltml flav train`."
        )
    sections = tagger.settings.model_dump()
    for name, given in chain.model_dump(exclude_unset=True).items():
        sections[name] = sections[name] | given if isinstance(given, dict) else given
    return replace(tagger, settings=ChainSettings.model_validate(sections))


def _path(model: FileSpec) -> Path:
    return bundled(BUNDLED[model]) if isinstance(model, str) and model in BUNDLED else Path(model)
