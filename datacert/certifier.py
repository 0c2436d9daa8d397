"""The whole job on arrays: histograms in, verdicts out."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

import nn_core
from datacert.conditions import Conditions
from datacert.features import Observation, observe
from datacert.histograms import Histograms, same_element
from datacert.kernels import Floats
from datacert.lumiset import LumiSet
from datacert.runs import RECORD, Records, Run, by_run, reduce
from datacert.scores import flag_scores, signals
from datacert.spec import Spec
from datacert.verdicts import LUMISECTION, RUN, SIGNALS, Cause, Status, Verdicts
from nn_core import InputError, LoadError, Model
from nn_core.errors import naming_model

if TYPE_CHECKING:
    import awkward as ak

NO_CONDITIONS = Conditions()


@dataclass(frozen=True, eq=False)
class Judged:
    """The verdicts on one run, and each histogram's worst signal over the threshold, shape (n, h)."""

    verdicts: Verdicts
    worst: Floats


class Certifier:
    """Certifies lumisections with a trained model. It pickles, and threads may share it.

    The model's inputs are ``h0``, ``h1``, ... (the counts of each histogram), ``moments`` (the features of a
    lumisection) and ``run`` (those of a run). Each part of the graph runs when its own input is at hand.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.spec = Spec.of(model)
        self._parts: dict[tuple[str, ...], Model] = {}
        self._columns: dict[str, int | None] = {name: i for i, name in enumerate(self.spec.names)}
        needed = ["run_score", "run_plane", *(["novelty", "pca"] if self.spec.names else [])]
        needed += [
            f"h{i}_{part}" for i in range(len(self.spec.names)) for part in ("error", "reconstruction")
        ]
        if absent := [name for name in needed if name not in model.outputs]:
            raise LoadError(f"it lacks the output {absent[0]!r}.")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that ``hltml cert train`` wrote."""
        model = nn_core.load(path)
        with naming_model(path):
            return cls(model)

    def __reduce__(self) -> tuple[Callable[[Model], "Certifier"], tuple[Model]]:
        return type(self), (self.model,)

    def __call__(
        self,
        data: "Iterable[Histograms] | ak.Array",
        conditions: Conditions = NO_CONDITIONS,
        plain: bool = False,
    ) -> Verdicts:
        """Certify whole runs: a lumisection is compared with its neighbours, so give each run in one call.

        Parameters
        ----------
        data : `Histograms` in any order and any number of pieces, or awkward records with the fields
            ``run``, ``lumi`` and one for each histogram, where None means missing
        plain : the plain two-step scheme, in which GOOD runs skip step 2
        """
        if not self.spec.names:
            return self.judge_table(conditions)
        pieces = self._unpack(data) if hasattr(data, "fields") else data
        records = np.concatenate([np.empty(0, RECORD), *map(self.reduce, pieces)])
        runs = (Run.join(part, self.spec.names) for _, part in by_run(records))
        return self.collect([self.judge(run, conditions, plain).verdicts for run in runs])

    def require(self, conditions: Conditions) -> None:
        """Refuse conditions that lack something which the model was trained with."""
        if self.spec.luminosity and conditions.luminosity is None:
            raise InputError("the model was trained with luminosity, so it needs it here too: give --lumi.")
        if self.spec.screen.columns and conditions.table is None:
            raise InputError("the model was trained with a table of per-run values: add one to the inputs.")

    def part(self, *outputs: str) -> Model:
        """The part of the graph that these outputs need."""
        if outputs not in self._parts:
            self._parts[outputs] = Model({name: self.model.outputs[name] for name in outputs})
        return self._parts[outputs]

    def column(self, name: str) -> int | None:
        """Which of the model's histograms a file's name stands for, if any."""
        if name not in self._columns:
            matches = [i for i, known in enumerate(self.spec.names) if same_element(name, known)]
            if len(matches) > 1:
                one, other = (self.spec.names[i] for i in matches[:2])
                raise InputError(
                    f"{name!r} could be the model's {one!r} or {other!r}. Give its full name, or say which"
                    " primary dataset the file belongs to with the setting input.datasets."
                )
            self._columns[name] = matches[0] if matches else None
        return self._columns[name]

    def reduce(self, histograms: Histograms) -> Records:
        """Run the autoencoder and take the moments. A histogram that is not watched gives nothing."""
        column = self.column(histograms.name)
        if column is None or not len(histograms):
            return np.empty(0, RECORD)
        self.spec.histograms[column].binning.require(histograms, "the model")
        records, output = reduce(histograms, column), f"h{column}_error"
        records["error"] = self.part(output)(histograms.counts)[output][:, 0]
        return records

    def reconstruct(self, column: int, counts: Floats) -> Floats:
        """What the autoencoder makes of these counts, shape (n, bins), scaled to their entries."""
        output = f"h{column}_reconstruction"
        return np.asarray(self.part(output)(counts)[output] * counts.sum(axis=1, keepdims=True))

    def judge(self, run: Run, conditions: Conditions = NO_CONDITIONS, plain: bool = False) -> Judged:
        """Take one run through the DCS bits and both steps."""
        self.require(conditions)
        spec, seen = self.spec, observe(run, self.spec, conditions)
        step1 = self._screen([run.number], seen.summed[None], conditions)
        found = self.part("novelty", "pca")(seen.features)
        ratios = signals(spec, run.entries, np.stack([run.error, found["novelty"], *seen.comparisons]))
        # A usable histogram that somehow gives no number must not pass.
        worst = np.where(seen.unusable == 0, np.nan_to_num(ratios.max(axis=0), nan=1e30), np.float32(np.nan))
        skipped = plain and not step1["grey"][0]
        scores = flag_scores(spec, worst * (not skipped)) / spec.threshold
        flags = self._flags(scores, seen)

        table = np.zeros(len(run.lumi), LUMISECTION)
        table["run"], table["lumi"], table["status"] = run.number, run.lumi, flags.max(axis=1)
        table["cause"], table["histogram"] = self._causes(scores, ratios, worst, seen)
        scored = (scores.max(axis=1) > 1) | ((table["status"] == Status.GOOD) & (not skipped))
        table["score"] = np.where(scored, scores.max(axis=1), np.nan)
        table["pca"] = found["pca"][:, 0] / spec.pca_threshold
        table["recorded"] = (
            conditions.luminosity.at(run.number, run.lumi)[0] if conditions.luminosity else np.nan
        )
        return Judged(
            Verdicts(table, flags, step1, spec.names, tuple(spec.flags)),
            np.divide(worst, spec.threshold, dtype=np.float32),
        )

    def collect(self, parts: Sequence[Verdicts]) -> Verdicts:
        """The verdicts on several runs as one."""
        flags = np.empty((0, len(self.spec.flags)), np.int8)
        nothing = Verdicts(
            np.empty(0, LUMISECTION), flags, np.empty(0, RUN), self.spec.names, tuple(self.spec.flags)
        )
        return nothing.joined(parts)

    def judge_table(self, conditions: Conditions, only: Collection[int] | None = None) -> Verdicts:
        """Step 1 alone, for a model trained on a table of runs. A GOOD run is certified whole."""
        self.require(conditions)
        listed = conditions.table.run.tolist() if conditions.table else []
        numbers = sorted(run for run in listed if only is None or run in only)
        runs = self._screen(numbers, np.empty((len(numbers), 0), np.float32), conditions)
        whole = LumiSet.whole_runs(numbers)
        return replace(
            self.collect([]), runs=runs, whole=whole if conditions.dcs is None else whole & conditions.dcs
        )

    def _screen(self, numbers: list[int], summed: Floats, conditions: Conditions) -> NDArray[np.void]:
        screen = self.spec.screen
        if screen.columns and conditions.table:
            summed = np.hstack([summed, conditions.table.at(numbers, screen.columns)])
        found = self.part("run_score", "run_plane")(summed)
        runs = np.zeros(len(numbers), RUN)
        runs["run"], runs["score"], runs["plane"] = numbers, found["run_score"][:, 0], found["run_plane"]
        runs["grey"] = ~(runs["score"] <= screen.threshold)
        return runs

    def _flags(self, scores: NDArray[np.float64], seen: Observation) -> NDArray[np.int8]:
        flags = np.where(scores > 1, Status.BAD, Status.GOOD).astype(np.int8)
        for index, groups in enumerate(self.spec.flags.values()):
            incomplete = seen.unusable[:, np.concatenate(groups)].any(axis=1)
            flags[:, index] = np.maximum(flags[:, index], incomplete * Status.UNSCORED)
        flags[seen.unusable[:, 0] == Cause.DCS_OFF] = Status.BAD
        return flags

    def _causes(
        self, scores: NDArray[np.float64], ratios: Floats, worst: Floats, seen: Observation
    ) -> tuple[NDArray[np.int8], NDArray[np.intp]]:
        """A bad lumisection names its worst signal, and an unscored one its gravest gap."""
        rows, bad = np.arange(len(worst)), scores.max(axis=1) > 1
        histogram = np.where(bad, np.nan_to_num(worst).argmax(axis=1), seen.unusable.argmax(axis=1))
        signal = np.array(SIGNALS, np.int8)[ratios[:, rows, histogram].argmax(axis=0)]
        cause = np.where(bad, signal, seen.unusable[rows, histogram])
        return cause, np.where(
            np.isin(cause, (Cause.NONE, Cause.NO_LUMINOSITY, Cause.DCS_OFF)), -1, histogram
        )

    def _unpack(self, records: "ak.Array") -> Iterable[Histograms]:
        import awkward as ak

        if not {"run", "lumi"} <= set(records.fields):
            raise InputError(f"the records need the fields run and lumi; found {records.fields[:12]}.")
        for name in records.fields:
            if (column := self.column(name)) is not None:
                present = ~ak.is_none(records[name])
                run, lumi = (ak.to_numpy(records[key][present]) for key in ("run", "lumi"))
                try:
                    counts = ak.to_numpy(ak.fill_none(ak.drop_none(records[name], axis=0), np.nan, axis=-1))
                except ValueError:
                    raise InputError(
                        f"the binning of {name!r} changes from one record to the next."
                    ) from None
                yield Histograms(name, self.spec.histograms[column].binning, run, lumi, counts)
