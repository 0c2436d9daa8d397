"""Flavour tagging: tracks, vertex finding, tag inputs, the taggers, purity and efficiency."""

from flavtag.chain import reconstruct
from flavtag.events import Events, Jets, Neutrals, Tracks
from flavtag.settings import ChainSettings
from flavtag.tagger import Tagger

__all__ = ["ChainSettings", "Events", "Jets", "Neutrals", "Tagger", "Tracks", "reconstruct"]
