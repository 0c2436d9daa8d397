"""``hltml flav compare``: the system test of two detector chains on the same events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

import nn_core
from flavtag.chain import NetworkInputs, run_chain
from flavtag.events import Events, Floats, Integers
from flavtag.records import Depth
from flavtag.results import INPUTS, Tagged
from flavtag.tagger import Tagger
from flavtag.validation.comparison import GROUPS
from flavtag.validation.matching import Match, Probe, match_events
from flavtag.validation.performance import JetTally, Selection
from flavtag.validation.tracks import ProbedTracks
from flavtag.validation.verdict import Comparison, Side, Tolerances
from hltml.flavour.compare_report import describe_identical_inputs, describe_stages, describe_verdict
from hltml.flavour.evaluate import EvaluateSettings, overlap_with, paths, sample_name
from hltml.flavour.models import load_tagger, model_files
from hltml.flavour.tracks_report import describe_matched_tracks
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from samples.io.branch_map import load_branch_map
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, naming
from samples.jets.reader import (
    CHUNK_ENTRIES,
    FIELDS,
    TREES,
    InputSettings,
    read_bookkeeping,
    read_events,
    read_for,
)
from samples.jets.stored import read_stored
from training.flavour.identity import event_numbers

# The jets of this many events are kept one by one, and go through the slow reference.
_PROBED_EVENTS = 2000
# Of crowded events, fewer have their tracks kept.
_PROBED_TRACKS = 200_000


class CompareSettings(EvaluateSettings):
    """The settings of ``hltml flav compare``."""

    input_b: InputSettings | None = None
    """For the second sample, where it differs from `input`."""
    stored: str | None = None
    """How the first sample's branches start that hold another program's vertex counts, inputs and tags."""
    stored_b: str | None = None
    """Likewise for the second sample."""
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
    stored: str | None
    tracked_events: int

    def __call__(
        self, item: tuple[Chunk, Integers, NDArray[np.bool_]]
    ) -> tuple[JetTally, Probe, ProbedTracks]:
        chunk, rank, trained_on = item
        events = read_for(chunk, self.input, self.tagger.settings)
        with naming(chunk.source.path):
            found, inputs = run_chain(events, self.tagger.settings, self.tagger.depth, self.tagger.leptons)
        tagged = self.tagger.tagged(events, found, inputs)
        jet_rank = rank[events.jets.event]
        probed = np.flatnonzero((jet_rank >= 0) & (jet_rank < _PROBED_EVENTS))
        if self.stored is None:
            reference, crossed = self._run_again(events, inputs, probed)
        else:
            tagged = _as_stored(tagged, *read_stored(chunk, self.stored, len(events.jets)))
            reference, crossed = tagged.tags[probed], self._from_stored_inputs(tagged)[probed]
        group = np.where(rank < 0, -1, rank % GROUPS)
        selection = Selection(read_bookkeeping(chunk).weight, group, GROUPS, self.max_cos_theta, trained_on)
        momentum, n_vertices = events.jets.momentum[probed], tagged.reconstruction.n_vertices[probed]
        return (
            JetTally.of(events, tagged, selection, self.stored is not None),
            Probe(jet_rank[probed], momentum, n_vertices, tagged.tags[probed], reference, crossed),
            ProbedTracks.of(events, found, np.where(rank < self.tracked_events, rank, -1)),
        )

    def _run_again(self, events: Events, inputs: NetworkInputs, rows: Integers) -> tuple[Floats, Floats]:
        """The tags of some jets from the float64 reference, and from the other side's model."""
        if not len(rows):
            return np.empty((0, 3)), np.empty((0, 3))
        reference = nn_core.reference(self.tagger.model, _rows(inputs, rows))["tags"]
        if (self.other.depth, self.other.leptons) != (self.tagger.depth, self.tagger.leptons):
            inputs = run_chain(events, self.tagger.settings, self.other.depth, self.other.leptons)[1]
        return reference, self.other.tags(_rows(inputs, rows))

    def _from_stored_inputs(self, stored: Tagged) -> Floats:
        """The other side's tags where a jet's inputs are all stored, and otherwise the stored tags."""
        if self.other.depth != Depth.LCFI_INPUTS:
            return stored.tags
        tags = self.other.tags({"jet": stored.reconstruction.inputs})
        return np.where(np.isnan(tags), stored.tags, tags)


def _as_stored(own: Tagged, inputs: NDArray[np.float32], tags: NDArray[np.float32]) -> Tagged:
    energy, vertices = INPUTS.index("JetEnergy"), INPUTS.index("NumVertices")
    inputs[:, energy] = np.where(
        np.isnan(inputs[:, energy]), own.reconstruction.inputs[:, energy], inputs[:, energy]
    )
    inputs[:, vertices] = np.nan_to_num(inputs[:, vertices])
    return replace(own, reconstruction=replace(own.reconstruction, inputs=inputs), tags=tags)


def _lenient(tagger: Tagger) -> Tagger:
    """Reversed charges and lost leptons are differences to report here, and no reason to refuse a sample."""
    skipped = (*tagger.settings.skip_checks, "omega_sign", "no_leptons")
    return replace(tagger, settings=tagger.settings.model_copy(update={"skip_checks": skipped}))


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
    first = read_events(samples[0].chunks[0].head(20), settings.input, neutrals=False)
    tracked = min(_PROBED_EVENTS, _PROBED_TRACKS * len(first) // max(len(first.tracks), 1))
    sides = []
    for index, (reading, stored) in enumerate(
        zip(readings, (settings.stored, settings.stored_b), strict=True)
    ):
        sample, other = samples[index], samples[1 - index]
        task = _Examine(
            _lenient(sample.tagger), other.tagger, reading, settings.max_cos_theta, stored, tracked
        )
        rank, edges = shared.ranks[index], np.cumsum(sizes[index])[:-1]
        items = zip(sample.chunks, np.split(rank, edges), np.split(np.isin(rank, learnt), edges), strict=True)
        tally, probes, tracks = None, [], []
        for more, probe, own in job.map(task, items, f"tagging {'AB'[index]}"):
            tally = more if tally is None else tally + more
            probes.append(probe)
            tracks.append(own)
        assert tally is not None
        sides.append(
            Side(sample.name, tally, Probe.joined(probes), ProbedTracks.joined(tracks), stored is not None)
        )
    nine_nets = all(sample.tagger.depth == Depth.LCFI_INPUTS for sample in samples)
    return Comparison(sides[0], sides[1], shared, settings.tolerance, len(learnt), nine_nets)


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
            describe_matched_tracks(report, comparison)
            describe_stages(report, comparison)
            describe_identical_inputs(report, comparison)
            sides = {side: paths(sample.chunks) for side, sample in zip("AB", samples, strict=True)}
            name_sources(
                report, [*model_files(model), *model_files(model_b or model)], sides, settings.selection
            )
    return comparison
