"""The whole job on arrays: histograms in, verdicts out."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

import nn_core
from datacert import format1
from datacert.conditions import Conditions
from datacert.histograms import Histograms, same_element
from datacert.judged import Judged
from datacert.kernels import Floats
from datacert.lumiset import LumiSet
from datacert.reference import Reference
from datacert.runs import Records, Run, by_run, concatenated
from datacert.spec import Spec
from datacert.verdicts import LUMISECTION, RUN, Verdicts
from nn_core import InputError, LoadError, Model
from nn_core.errors import naming_model

if TYPE_CHECKING:
    import awkward as ak

NO_CONDITIONS = Conditions()


def period_prefix(index: int) -> str:
    """What the names of an earlier period's outputs start with."""
    return f"period{index}_"


class Certifier:
    """Certifies lumisections with a trained model. It pickles, and threads may share it.

    The model's inputs are ``h0``, ``h1``, ... (the counts of each histogram), ``moments`` (the features of a
    lumisection) and ``run`` (those of a run). It has a `Reference` for each period, oldest first.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.spec = model, Spec.of(model)
        self._columns: dict[str, int | None] = {name: i for i, name in enumerate(self.spec.names)}
        try:
            outputs = model.outputs
            if self.of_format_1:
                outputs, self.spec = format1.upgraded(model, self.spec)
            self.references = [
                Reference(
                    period, {k.removeprefix(prefix): v for k, v in outputs.items() if k.startswith(prefix)}
                )
                for index, period in enumerate(self.spec.earlier)
                for prefix in [period_prefix(index)]
            ] + [Reference(self.spec, outputs)]
        except KeyError as error:
            raise LoadError(f"it lacks the output {error}.") from None

    @property
    def of_format_1(self) -> bool:
        """Whether the file is from before there were periods, local tests and lasting changes."""
        return bool(self.model.metadata[Spec.KEY][Spec.VERSION_KEY] == 1)

    def reference(self, run: int) -> Reference:
        """That of the period in which a run lies. The first period reaches back for ever."""
        return self.references[bisect_right([r.period.first_run for r in self.references[1:]], run)]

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
        runs = (Run.join(part, self.spec.names) for _, part in by_run(concatenated(map(self.reduce, pieces))))
        return self.collect([self.judge(run, conditions, plain).verdicts for run in runs]).with_absent(
            conditions
        )

    def require(self, conditions: Conditions) -> None:
        """Refuse conditions that lack something which the model was trained with."""
        if self.spec.luminosity and conditions.luminosity is None:
            raise InputError("the model was trained with luminosity, so it needs it here too: give --lumi.")
        if self.spec.screen.columns and conditions.table is None:
            raise InputError("the model was trained with a table of per-run values: add one to the inputs.")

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
            return concatenated([])
        self.spec.histograms[column].binning.require(histograms, "the model")
        if len(self.references) == 1:
            return self.references[0].reduce(histograms, column)
        period = np.searchsorted([r.period.first_run for r in self.references[1:]], histograms.run, "right")
        return concatenated(
            self.references[k].reduce(histograms[period == k], column) for k in np.unique(period)
        )

    def reconstruct(self, column: int, counts: Floats) -> Floats:
        """What the latest autoencoder makes of these counts, shape (n, bins), scaled to their entries."""
        return self.references[-1].reconstruct(column, counts)

    def judge(self, run: Run, conditions: Conditions = NO_CONDITIONS, plain: bool = False) -> Judged:
        """Take one run through the DCS bits and both steps."""
        self.require(conditions)
        return self.reference(run.number).judge(run, conditions, plain)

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
        nothing = np.empty((1, 0), np.float32)
        runs = np.concatenate(
            [np.empty(0, RUN), *(self.reference(run).screen([run], nothing, conditions) for run in numbers)]
        )
        whole = LumiSet.whole_runs(numbers)
        return replace(
            self.collect([]), runs=runs, whole=whole if conditions.dcs is None else whole & conditions.dcs
        )

    def _unpack(self, records: "ak.Array") -> Iterable[Histograms]:
        from nn_core.runtime.records import read

        if not {"run", "lumi"} <= set(fields := records.fields):
            raise InputError(f"the records need the fields run and lumi; found {fields[:12]}.")
        columns = {name: column for name in fields if (column := self.column(name)) is not None}
        found = read(records, tuple((name,) for name in ("run", "lumi", *columns)))
        for name, column in columns.items():
            lists = found[name,]
            present: NDArray[np.bool_]
            if lists.plain and lists.offsets:
                present = np.ones(len(records), np.bool_)
            elif lists.offsets:  # A missing histogram is an empty list.
                present = lists.offsets[0][1:] > lists.offsets[0][:-1]
                lists.offsets = (np.unique(lists.offsets[0]), *lists.offsets[1:])
            else:
                present = np.asarray(~np.ma.getmaskarray(lists.values).all(axis=tuple(range(1, lists.ndim))))
                lists.values = lists.values[present]
            try:
                counts = lists.regular()
            except ValueError:
                raise InputError(f"the binning of {name!r} changes from one record to the next.") from None
            if isinstance(counts, np.ma.MaskedArray):
                counts = np.ma.filled(counts.astype(np.float64), np.nan)
            run, lumi = (np.asarray(found[key,].values[present]) for key in ("run", "lumi"))
            yield Histograms(name, self.spec.histograms[column].binning, run, lumi, counts)
