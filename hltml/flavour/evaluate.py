"""``hltml flav evaluate``: how well a model tags a sample with truth."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np
from pydantic import Field

from flavtag.classes import USUAL, partons, sides_of
from flavtag.tagger import Tagger
from flavtag.validation.classes import ClassTally
from flavtag.validation.performance import JetTally, Selection
from flavtag.validation.sectors import SectorTally, odd_sectors, tally_sectors
from hltml.flavour.classes_report import describe_classes, describe_vertex_charge, describe_working_points
from hltml.flavour.evaluate_report import describe_inputs, describe_performance
from hltml.flavour.inputs import labelled_chunks
from hltml.flavour.models import TaggingSettings, load_tagger, model_files
from hltml.flavour.rivals import Tagging, compare_b_tags
from hltml.jobs import Execution, Job
from hltml.overlap import find_overlap
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.rivals import Rivals
from hltml.settings import load_settings
from nn_core.errors import InputError
from nn_core.stats.tally import Tally
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, naming
from samples.jets.classes import Classes, Labelling
from samples.jets.reader import InputSettings, read_bookkeeping, read_for
from training.flavour.identity import event_numbers, fingerprint, read_keys
from training.seen import Overlap, Seen

log = logging.getLogger(__name__)

_Sums = tuple[JetTally, ClassTally, SectorTally]


class EvaluateSettings(TaggingSettings):
    """The settings of ``hltml flav evaluate``."""

    max_cos_theta: float = Field(default=1.0, gt=0, le=1)
    """Jets closer to the beams are left out."""
    label: str = Field(default="", max_length=100)
    """On each plot, such as "ILD Simulation"."""

    @property
    def selection(self) -> dict[str, object]:
        """All that chooses the jets and their tracks, beyond what the model does."""
        return {"max_cos_theta": self.max_cos_theta, **self.model_dump(exclude_unset=True, exclude={"label"})}


@dataclass(frozen=True)
class _Count:
    tagger: Tagger
    settings: EvaluateSettings
    overlap: Overlap
    labelling: Labelling

    def __call__(self, chunk: Chunk) -> _Sums:
        events = read_for(chunk, self.settings.input, self.tagger.settings)
        events, classes = self.labelling(chunk, events, signs=True)
        with naming(chunk.source.path):
            tagged = self.tagger.run(events)
        group = np.where(self.overlap.trained(chunk, event_numbers(chunk)), -1, 0)
        selection = Selection(read_bookkeeping(chunk).weight, group, 1, self.settings.max_cos_theta)
        weight = np.where(selection.counts(events.jets), selection.weight[events.jets.event], 0)
        return (
            JetTally.of(events, tagged, selection),
            ClassTally.of(self.labelling.names, classes, events.jets, tagged, weight),
            tally_sectors(events, tagged.reconstruction),
        )


def overlap_with(job: Job, chunks: Sequence[Chunk], tagger: Tagger, reading: InputSettings) -> Overlap:
    """The files that hold jets which the tagger was trained on."""
    seen = Seen.by(tagger.model)
    return find_overlap(job, chunks, seen, partial(read_keys, reading), partial(fingerprint, reading))


def _count_all(job: Job, chunks: list[Chunk], count: _Count) -> _Sums:
    """Tag the chunks and add them up."""
    tally, classes, sectors = reduce(
        lambda a, b: (a[0] + b[0], a[1] + b[1], Tally.sum((a[2], b[2]))), job.map(count, chunks, "tagging")
    )
    if not (_has_purities(count.tagger, tally) or classes.rocs()):
        found = ", ".join(f"{classes.counts.get(name, 0)} {name}" for name in classes.names)
        raise InputError(
            f"a report needs jets of at least two flavours, with positive weight. The input has {found}."
            " Add files of the others, as --class NAME=FILES if their truth does not give the class;"
            " flavours are 5 for b, 4 for c and 1 for light jets."
        )
    return tally, classes, sectors


def _has_purities(tagger: Tagger, tally: JetTally) -> bool:
    """Whether the model gives all three tags, and the sample can judge one."""
    return len(tally.labelled) > 1 and all(sides_of("bctag", tagger.classes or USUAL))


def evaluate(
    files: FileSpecs,
    model: FileSpecs,
    output: FileSpec,
    *,
    classes: Classes = (),
    scores: str | Sequence[str] = (),
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> JetTally:
    """Write a report of purities, mis-tag rates and shapes into the folder `output`.

    Parameters
    ----------
    model
        A model file, a folder of the nine LCFI nets, ``"demo"`` or ``"demo-lcfi"``.
        Further ones are compared with it.
    classes
        Each ``NAME=FILES``, or a ``NAME`` that the truth of `files` gives. By default, the model's.
    scores
        b tags that the files hold, to compare with too: each an expression, or ``NAME=EXPRESSION``.
    config, overrides
        A YAML file of `EvaluateSettings`, and single ones such as ``"max_cos_theta=0.9"``.

    Returns
    -------
    JetTally
        The sums behind the report; ``.roc("btag")`` gives a curve.
    """
    settings = load_settings(EvaluateSettings, config, overrides)
    rivals = Rivals.of(model, scores)
    tagger = load_tagger(rivals.first, settings.chain)
    models = [file for each in rivals.models.values() for file in model_files(each)]
    inputs = [*models, config, branches]
    report = Report(output, "Flavour tagging", inputs, overwrite=overwrite)
    with Job(output, Execution(jobs, scheduler), inputs) as job:
        own = tagger.classes or USUAL
        chunks, labelling = labelled_chunks(job, files, classes, branches, own)
        if strange := [name for name in labelling.names if name not in own and not partons(name)]:
            raise InputError(f"the model has no class {strange[0]}; its classes are {', '.join(own)}.")
        overlap = overlap_with(job, chunks, tagger, settings.input)
        for note in overlap.notes:
            log.warning(note)
        tally, by_class, sectors = _count_all(job, chunks, _Count(tagger, settings, overlap, labelling))
        odd = odd_sectors(sectors)
        for sector in odd:
            log.warning(sector)
        with report:
            cut = settings.max_cos_theta
            report.style_for_talks(settings.label, f"|cos θ| ≤ {cut:g}" if cut < 1 else "")
            report.text(f"Model {Path(rivals.first).name} on {sample_name(chunks)}.")
            for note in (*overlap.notes, *map(str, odd)):
                report.text(note)
            report.metrics["odd_sectors"] = odd
            if len(rivals) > 1:
                taggers = {name: load_tagger(each, settings.chain) for name, each in rivals.models.items()}
                overlaps = [overlap_with(job, chunks, each, settings.input) for each in taggers.values()]
                compare_b_tags(
                    report, job, chunks, Tagging(rivals, taggers, overlaps, labelling, settings.input, cut)
                )
            describe_classes(report, by_class)
            describe_working_points(report, by_class, tagger)
            if _has_purities(tagger, tally):
                describe_performance(report, tally)
            describe_vertex_charge(report, by_class)
            if tally.labelled:
                describe_inputs(report, tally)
            name_sources(report, models, {"jets": paths(chunks)}, settings.selection)
    log.info("Evaluated %s jets; %s.", f"{tally.jets.sum():,}", tally.losses)
    return tally


def paths(chunks: list[Chunk]) -> list[str]:
    """The files that these chunks come from."""
    return list(dict.fromkeys(chunk.source.path for chunk in chunks))


def sample_name(chunks: list[Chunk]) -> str:
    """A short name for the files that these chunks come from."""
    first, *others = paths(chunks)
    return Path(first).name + (f" and {len(others)} more" if others else "")
