"""``hltml flav compare``: the system test of two detector chains on the same events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import nn_core
from flavtag.chain import NetworkInputs, run_chain
from flavtag.events import Integers
from flavtag.tagger import Tagger
from flavtag.validation.comparison import GROUPS
from flavtag.validation.matching import Match, Probe, match_events
from flavtag.validation.performance import JetTally, Selection
from flavtag.validation.verdict import Comparison, Side, Tolerances
from hltml.flavour.compare_report import describe_identical_inputs, describe_stages, describe_verdict
from hltml.flavour.evaluate import EvaluateSettings, overlap_with, paths, sample_name
from hltml.flavour.models import load_tagger, model_files
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from samples.io.branch_map import load_branch_map
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, naming
from samples.jets.reader import CHUNK_ENTRIES, FIELDS, TREES, InputSettings, read_bookkeeping, read_events
from training.flavour.identity import event_numbers

# The jets of this many events are kept one by one, and go through the slow reference.
_PROBED_EVENTS = 2000


class CompareSettings(EvaluateSettings):
    """The settings of ``hltml flav compare``."""

    input_b: InputSettings | None = None
    """For the second sample, where it differs from `input`."""
    match: Match = "auto"
    tolerance: Tolerances = Tolerances()


@dataclass(frozen=True)
class Sample:
    """One side of a comparison, before tagging."""

    name: str
    chunks: list[Chunk]
    tagger: Tagger


@dataclass(frozen=True)
class _Examine:
    tagger: Tagger
    other: Tagger
    input: InputSettings
    max_cos_theta: float

    def __call__(self, item: tuple[Chunk, Integers, NDArray[np.bool_]]) -> tuple[JetTally, Probe]:
        chunk, rank, trained_on = item
        events = read_events(chunk, self.input, self.tagger.settings.neutrals)
        with naming(chunk.source.path):
            found, inputs = run_chain(events, self.tagger.settings, self.tagger.depth, self.tagger.leptons)
        tagged = self.tagger.tagged(events, found, inputs)
        group = np.where(rank < 0, -1, rank % GROUPS)
        selection = Selection(read_bookkeeping(chunk).weight, group, GROUPS, self.max_cos_theta, trained_on)

        jet_rank = rank[events.jets.event]
        probed = np.flatnonzero((jet_rank >= 0) & (jet_rank < _PROBED_EVENTS))
        reference = crossed = tagged.tags[probed]
        if len(probed):
            reference = nn_core.reference(self.tagger.model, _rows(inputs, probed))["tags"]
            if (self.other.depth, self.other.leptons) != (self.tagger.depth, self.tagger.leptons):
                inputs = run_chain(events, self.tagger.settings, self.other.depth, self.other.leptons)[1]
            crossed = self.other.tags(_rows(inputs, probed))
        probe = Probe(jet_rank[probed], events.jets.momentum[probed], tagged.tags[probed], reference, crossed)
        return JetTally.of(events, tagged, selection), probe


def _rows(inputs: NetworkInputs, rows: Integers) -> NetworkInputs:
    return {name: values[rows] for name, values in inputs.items()}


def _numbers(chunk: Chunk) -> NDArray[np.int64] | None:
    return read_bookkeeping(chunk).number


def _trained_on(job: Job, sample: Sample, reading: InputSettings) -> NDArray[np.bool_]:
    """Which events of a sample its model was trained on."""
    overlap = overlap_with(job, sample.chunks, sample.tagger, reading)
    numbers = job.map(event_numbers, sample.chunks, "finding held-out events")
    return np.concatenate(list(map(overlap.trained, sample.chunks, numbers)))


def run_comparison(job: Job, samples: Sequence[Sample], settings: CompareSettings) -> Comparison:
    """Match the events of two samples, and tag those that they share."""
    numbers = [list(job.map(_numbers, sample.chunks, "matching events")) for sample in samples]
    sizes = [[len(chunk) for chunk in sample.chunks] for sample in samples]
    shared = match_events(numbers, [sum(size) for size in sizes], settings.match)
    readings = settings.input, settings.input_b or settings.input
    # An event that either side's model learnt from is out on both, so that their purities stay comparable.
    of_a, of_b = (
        rank[_trained_on(job, sample, reading) & (rank >= 0)]
        for rank, sample, reading in zip(shared.ranks, samples, readings, strict=True)
    )
    learnt = np.union1d(of_a, of_b)
    sides = []
    for index, reading in enumerate(readings):
        sample = samples[index]
        task = _Examine(sample.tagger, samples[1 - index].tagger, reading, settings.max_cos_theta)
        rank, edges = shared.ranks[index], np.cumsum(sizes[index])[:-1]
        items = zip(sample.chunks, np.split(rank, edges), np.split(np.isin(rank, learnt), edges), strict=True)
        results = job.map(task, items, f"tagging {'AB'[index]}")
        tally, first = next(results)
        probes = [first]
        for more, probe in results:
            tally += more
            probes.append(probe)
        sides.append(Side(sample.name, tally, Probe.joined(probes)))
    return Comparison(sides[0], sides[1], shared, settings.tolerance, len(learnt))


def compare(
    a: FileSpecs,
    b: FileSpecs,
    model: FileSpec,
    output: FileSpec,
    *,
    model_b: FileSpec | None = None,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    branches_b: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Tag two samples of the same events, and write a report on where they differ into the folder `output`.

    Parameters
    ----------
    a, b
        Each is a file, a glob or a list of them, in any layout. Events that only one has are left out.
    model_b, branches_b
        For the second sample, where they differ from `model` and `branches`.
    config, overrides
        A YAML file of `CompareSettings`, and single ones such as ``"tolerance.purity=0.02"``.

    Returns
    -------
    Comparison
        Its ``first_difference`` is "tracks", "vertices", "inputs", "networks" or None.
    """
    settings = load_settings(CompareSettings, config, overrides)
    inputs = [*model_files(model), *model_files(model_b or model), config, branches, branches_b]
    report = Report(output, "Two detector chains", inputs, overwrite=overwrite)
    with Job(output, Execution(jobs, scheduler), inputs=inputs) as job:
        samples = []
        for files, nets, names in ((a, model, branches), (b, model_b or model, branches_b or branches)):
            tagger = load_tagger(nets, settings.chain)
            chunks = job.chunks(files, TREES, load_branch_map(names, FIELDS), CHUNK_ENTRIES)
            samples.append(Sample(sample_name(chunks), chunks, tagger))
        comparison = run_comparison(job, samples, settings)
        with report:
            if settings.label:
                report.style_for_talks(settings.label, "")
            describe_verdict(report, comparison)
            describe_stages(report, comparison)
            describe_identical_inputs(report, comparison)
            sides = {side: paths(sample.chunks) for side, sample in zip("AB", samples, strict=True)}
            name_sources(
                report, [*model_files(model), *model_files(model_b or model)], sides, settings.selection
            )
    return comparison
