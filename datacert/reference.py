"""One period's reference at work: from a run's reduced histograms to its signals and its verdicts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from datacert.autoencoder import local_test, numbered_input
from datacert.conditions import Conditions, Doubles
from datacert.features import PILEUP, Observation, observe
from datacert.findings import locate
from datacert.histograms import Histograms
from datacert.judged import CAUSES, Judged
from datacert.kernels import Floats
from datacert.neighbours import running_median, share_around
from datacert.runs import Records, Run, reduce
from datacert.scores import HIGHEST, flag_scores
from datacert.signals import Gauge
from datacert.spec import BRIEF, LASTING, SIGNALS, Period
from datacert.verdicts import LUMISECTION, MARGINAL, OF_ONE_HISTOGRAM, RUN, Cause, Status, Verdicts
from nn_core import Model, Output

LOCATED = 0.8
"""Of its limit. A window with a larger pull has its place recorded."""
FREQUENT = 0.25
"""A share of marginal flags that lies so far above the stated loss marks a lasting fault."""
JUST_BAD = 1.001
"""The score of what lies between such flags, so that they still give their range its reason."""
REACH = 20
"""The lumisections on either side among which that share is taken."""


class Reference:
    """A period, and its outputs of the graph. Each part of the graph runs when its own input is at hand."""

    def __init__(self, period: Period, outputs: Mapping[str, Output]) -> None:
        self.period, self.outputs, self.gauge = period, outputs, Gauge(period)
        self.limits = self.gauge.limits
        self._step1 = Model({name: outputs[name] for name in ("run_score", "run_plane")})
        self._parts: dict[tuple[str, ...], Model] = {}
        self._pulls = [local_test(outputs[f"h{column}_signals"].node) for column in range(len(period.names))]
        if period.names:
            self._lumisections = Model({name: outputs[name] for name in ("novelty", "pca")})
            self._flags = Model({"y": flag_scores(period.flags, numbered_input("worst", len(period.names)))})

    def part(self, *outputs: str) -> Model:
        """The part of the graph that these outputs need."""
        if outputs not in self._parts:
            self._parts[outputs] = Model({name: self.outputs[name] for name in outputs})
        return self._parts[outputs]

    def reconstruct(self, column: int, counts: Floats) -> Floats:
        """What the autoencoder makes of these counts, shape (n, bins), scaled to their entries."""
        output = f"h{column}_reconstruction"
        return np.asarray(self.part(output)(counts)[output] * counts.sum(axis=1, keepdims=True))

    def reduce(self, histograms: Histograms, column: int) -> Records:
        """Take the moments and run the autoencoder."""
        records, output = reduce(histograms, column), f"h{column}_signals"
        records["error"], records["local"] = self.part(output)(histograms.counts)[output].T
        suspect = (records["local"] > LOCATED * self.limits["local"][column]) & (records["entries"] > 0)
        # In batches of about a million bins, which bounds the memory of their windows.
        rows, size = np.flatnonzero(suspect), max(2**20 // histograms.binning.size, 1)
        for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
            counts, pulls = histograms.counts[batch], self._pulls[column]
            assert pulls is not None
            records["window"][batch], records["ratio"][batch] = locate(
                pulls, counts, self.reconstruct(column, counts)
            )
        return records

    def screen(self, numbers: list[int], summed: Floats, conditions: Conditions) -> NDArray[np.void]:
        """Step 1, on the features of whole runs."""
        found = self._step1(self._with_table(numbers, summed, conditions))
        runs = np.zeros(len(numbers), RUN)
        runs["run"], runs["score"], runs["plane"] = numbers, found["run_score"][:, 0], found["run_plane"]
        runs["grey"] = ~(runs["score"] <= self.period.screen.threshold)
        return runs

    def judge(self, run: Run, conditions: Conditions, plain: bool = False) -> Judged:
        """Take one run through the DCS bits and both steps."""
        period, seen = self.period, observe(run, self.period, conditions)
        step1 = self.screen([run.number], seen.summed()[None], conditions)
        found = self._lumisections(seen.features)
        signals = self.gauge(seen, found["novelty"].T)
        ratios = signals.ratios
        skipped = plain and not step1["grey"][0]
        if skipped:
            ratios = {name: np.zeros_like(ratio) for name, ratio in ratios.items()}

        brief, lasting = (np.maximum.reduce([ratios[name] for name in names]) for names in (BRIEF, LASTING))
        scores = self.flag_scores(brief.T * np.float32(period.threshold)) / period.threshold
        for index, groups in enumerate(period.flags.values()):
            scores[:, index] = np.maximum(scores[:, index], lasting[np.concatenate(groups)].max(axis=0))
        table = np.zeros(len(run.lumi), LUMISECTION)
        table["run"], table["lumi"], table["recorded"] = run.number, run.lumi, seen.recorded
        table["pca"] = found["pca"][:, 0] / period.pca_threshold
        table["cause"], table["histogram"] = seen.unusable.max(axis=0), seen.unusable.argmax(axis=0)
        table["histogram"][~np.isin(table["cause"], OF_ONE_HISTOGRAM)] = -1
        verdicts = Verdicts(table, self._statuses(scores, seen), step1, period.names, tuple(period.flags))
        judged = Judged(verdicts, seen, ratios, signals.imbalance, signals.scanned)

        table["score"] = scores.max(axis=1)
        bad = np.flatnonzero(table["score"] > 1)
        columns = table["histogram"][bad] = np.maximum(brief[:, bad], lasting[:, bad]).argmax(axis=0)
        table["cause"][bad] = np.array([CAUSES[name] for name in SIGNALS])[judged.blamed(bad, columns)]
        if not skipped:
            self._judge_whole(judged, conditions)
        table["status"] = verdicts.flags.max(axis=1)
        table["score"][(table["score"] <= 1) & ((table["status"] != Status.GOOD) | skipped)] = np.nan
        return replace(judged, verdicts=replace(verdicts, findings=self._findings(judged)))

    def flag_scores(self, worst: Floats) -> Doubles:
        """Shape (n, flags), from each histogram's worst signal, shape (n, h)."""
        return np.asarray(self._flags(worst)["y"], np.float64)

    def _statuses(self, scores: Doubles, seen: Observation) -> NDArray[np.int8]:
        flags = np.where(scores > 1, Status.BAD, Status.GOOD).astype(np.int8)
        for index, groups in enumerate(self.period.flags.values()):
            incomplete = seen.unusable[np.concatenate(groups)].any(axis=0)
            flags[:, index] = np.maximum(flags[:, index], incomplete * Status.UNSCORED)
        flags[seen.unusable[0] == Cause.DCS_OFF] = Status.BAD
        return flags

    def _judge_whole(self, judged: Judged, conditions: Conditions) -> None:
        """Add the signals that look at all histograms together, and so set every flag."""
        verdicts, seen = judged.verdicts, judged.seen
        table, known, screen = verdicts.lumisections, self.period.known_limit, self.period.screen

        def add(rows: NDArray[np.bool_], score: Floats | float, cause: Cause) -> None:
            table["score"][rows] = np.fmax(table["score"][rows], score)
            found = rows & (table["score"] > 1) & (table["cause"] == Cause.NONE)
            table["cause"][found], verdicts.flags[found] = cause, Status.BAD

        if known and (complete := np.asarray(~seen.unusable.any(axis=0))).any():
            features = seen.features[complete]
            levels = running_median(features, self.period.neighbours)
            share = self.part("known")({"moments": features, "levels": levels})["known"][:, 0]
            add(complete, share / known, Cause.KNOWN_FAULT)
        if self.period.score == "signals":
            scored, density = table["cause"] < Cause.LOW_STATISTICS, np.zeros(len(table))
            marginal = (table["score"] > 1) & (table["score"] < MARGINAL)
            # The flags of a stretch lie side by side, but are one event.
            marginal &= np.maximum(judged.ratios["stretch"], judged.ratios["rate_stretch"]).max(axis=0) <= 1
            density[scored] = share_around(marginal[scored], REACH)
            between = (density > FREQUENT + 2 * self.period.loss) & (table["cause"] == Cause.NONE)
            add(between, JUST_BAD, Cause.FREQUENT_FLAGS)
        # A brief fault, which is already out, must not take the rest of its run with it.
        if screen.wrong and (rest := table["cause"] == Cause.NONE).any():
            # The sum of a long run mixes its pile-ups, so it can look wrong where no part of it does.
            views = np.array([seen.summed(rest), seen.features[rest].mean(axis=0)])
            both = self._with_table([seen.run.number] * 2, views, conditions)
            distance = self.part("run_distance")(both)["run_distance"].min()
            if (score := distance * min(rest.sum() / screen.lumisections, 1) / screen.wrong) > 1:
                add(rest, float(min(score, HIGHEST)), Cause.WRONG_RUN)

    def _with_table(self, numbers: list[int], summed: Floats, conditions: Conditions) -> Floats:
        if (columns := self.period.screen.columns) and conditions.table:
            return np.hstack([summed, conditions.table.at(numbers, columns)])
        return summed

    def _findings(self, judged: Judged) -> dict[tuple[int, int], str]:
        table, seen, findings = judged.verdicts.lumisections, judged.seen, {}
        for _, _, row in judged.verdicts.doubtful():
            key, column = (seen.run.number, int(table["lumi"][row])), int(table["histogram"][row])
            parts = []
            if table["status"][row] == Status.BAD and column >= 0:
                parts.append(judged.finding(row, column))
            elif table["status"][row] == Status.BAD:
                column = int(np.argmax(judged.worst[row]))
                parts.append(f"most unusual is {self.period.names[column]}, {judged.finding(row, column)}")
            if self.period.luminosity and (parts or table["cause"][row] == Cause.NEW_CONDITIONS):
                (low, _, high), pileup = self.period.ranges[-len(PILEUP)], seen.pileup[row]
                if pileup < low or pileup > high:
                    parts.append(f"pile-up {pileup:.3g}, where training had {low:.3g} to {high:.3g}")
            findings[key] = "; ".join(parts)
        return findings
