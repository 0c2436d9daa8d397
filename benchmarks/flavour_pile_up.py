"""``python -m benchmarks.flavour_pile_up FILES MODEL...``: b tagging in Delphes top-pair events.

FILES is a path or a quoted glob. The files need Delphes's ``Vertex`` branch, which starts with the hard one.
Each model also tags the same jets without the tracks that truth gives to other collisions.
"""

import sys
import time
from dataclasses import replace

import awkward as ak
import numpy as np

from flavtag import ChainSettings
from flavtag.events import LIGHT, B, C, Events, without
from hltml.flavour.models import load_tagger
from nn_core.metrics import Roc, efficiency
from samples.io.fields import Field
from samples.io.reader import Chunk, find_chunks
from samples.jets.reader import TREES, InputSettings, read_for

MAX_COS_THETA, MAX_MISS = 0.866, 0.05


def without_pile_up(chunk: Chunk, events: Events) -> Events:
    truth = chunk.read([Field("EFlowTrack.IsPU")])["EFlowTrack.IsPU"].values
    return replace(events, tracks=without(events.tracks, truth != 0))


def measure(files: str, model: str, cleaned: bool) -> str:
    """One line of figures. Jets that hold no heavy quark include those of gluons and of pile-up."""
    # Jets keep the energy of the tracks that they lose.
    chain = ChainSettings(skip_checks=("charged_share", "low_field")) if cleaned else None
    tagger, seconds, parts = load_tagger(model, chain), 0.0, []
    for chunk in find_chunks(files, TREES, entries=250):
        events = read_for(chunk, InputSettings(), tagger.settings)
        events = without_pile_up(chunk, events) if cleaned else events
        if not parts:
            tagger.run(events)
        start = time.process_time()
        tagged = tagger.run(events)
        seconds += time.process_time() - start
        true_z = ak.to_numpy(chunk.read([Field("Vertex.Z")])["Vertex.Z"].awkward()[:, 0])
        central = np.abs(events.jets.cos_theta) < MAX_COS_THETA
        miss = np.abs(tagged.reconstruction.primary.position[:, 2] - true_z)
        parts.append((miss, tagged.tags[central, 0], np.asarray(events.jets.flavour)[central]))
    miss, btag, flavour = map(np.concatenate, zip(*parts, strict=True))
    line = f"{model}{', hard tracks alone' * cleaned}: {len(miss)} events"
    line += f", {1e3 * seconds / len(miss):.2f} ms each"
    line += f", hard vertex found in {efficiency(miss < MAX_MISS) * 100}%"
    for name, others in (("uds", flavour == LIGHT), ("not b or c", ~np.isin(flavour, (B, C)))):
        roc = Roc.of(btag[flavour == B], btag[others])
        line += f"; {others.sum()} {name}: AUC {roc.auc()}, {roc.mistag_at(0.7) * 100}% pass at 70%"
    return line


if __name__ == "__main__":
    for each in sys.argv[2:]:
        for cleaned in (False, True):
            print(measure(sys.argv[1], each, cleaned), flush=True)
