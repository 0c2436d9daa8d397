"""Several flavour taggers and stored b tags on the same jets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flavtag.events import LIGHT, B, C, flavours
from flavtag.results import TAGS
from flavtag.tagger import Tagger
from hltml.jobs import Job
from hltml.report import Report
from hltml.report.contest import draw_rocs, summarise
from hltml.rivals import Rivals, concatenated, groups
from nn_core.stats.contest import Contest
from samples.io.reader import Chunk
from samples.io.sources import naming
from samples.jets.classes import Labelling
from samples.jets.reader import InputSettings, read_bookkeeping, read_for
from training.flavour.identity import event_numbers
from training.seen import Overlap

_EFFICIENCIES = (0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class Tagging:
    """Gives a chunk's jets a column for each rival by its name, and the others under the name in a tuple."""

    rivals: Rivals
    taggers: Mapping[str, Tagger]
    overlaps: Sequence[Overlap]
    labelling: Labelling
    reading: InputSettings
    max_cos_theta: float

    def __call__(self, chunk: Chunk) -> dict[object, NDArray[Any]]:
        columns: dict[object, NDArray[Any]] = {}
        for name, tagger in self.taggers.items():
            events = self.labelling(chunk, read_for(chunk, self.reading, tagger.settings))[0]
            with naming(chunk.source.path):
                columns[name] = tagger.run(events).tags[:, TAGS.index("btag")]
        jets, number = events.jets, event_numbers(chunk)
        columns.update(self.rivals.read_stored(chunk, len(jets)).items())
        weight = read_bookkeeping(chunk).weight[jets.event]
        columns |= {
            ("flavour",): flavours(np.asarray(jets.flavour)),
            ("weight",): weight,
            ("group",): groups(number)[jets.event],
        }
        trained = np.any([overlap.trained(chunk, number) for overlap in self.overlaps], axis=0)[jets.event]
        chosen = ~trained & np.isfinite(weight) & ~(np.abs(jets.cos_theta) > self.max_cos_theta)
        return {key: column[chosen] for key, column in columns.items()}


def compare_b_tags(report: Report, job: Job, chunks: Sequence[Chunk], tagging: Tagging) -> None:
    """Add a section for each background."""
    table, rivals = concatenated(job.map(tagging, chunks, "comparing")), tagging.rivals
    flavour, scores = table["flavour",], {name: table[name] for name in (*rivals.models, *rivals.stored)}
    figures = report.metrics["comparison"] = {}
    for background, code in (("light", LIGHT), ("c", C)):
        if B in flavour and code in flavour:
            contest = Contest(scores, flavour == B, flavour == code, table["weight",], table["group",])
            report.section(
                f"Comparison: b against {background}", "On the jets that none of the models was trained on."
            )
            figures[background] = summarise(report, contest, rivals.reference, _EFFICIENCIES)
            draw_rocs(report, contest, rivals.reference, ("b", background), {})
