"""Tau identifiers against plain XGBoost on the high-level variables, four tracks and three clusters.

python -m benchmarks.tau_networks SIGNAL BACKGROUND TEST_SIGNAL TEST_BACKGROUND MODEL...

The models must have been trained on the first two files, with the default split. XGBoost learns from the same
events, once with the event weights and once without, and the one that tests better is the reference.
"""

import sys
from functools import partial

import awkward as ak
import numpy as np
import xgboost

from hltml.rivals import groups
from nn_core.stats.contest import GROUPS, Contest
from nn_core.stats.jackknife import jackknife
from nn_core.stats.reweighting import balance, spectrum
from samples.tau import ntuple
from tauid import Identifier
from tauid.features import model_inputs
from tauid.layout import CLUSTERS, SCALARS, TRACKS
from tauid.settings import Variables
from training.splits import Part, Split

INPUTS = model_inputs(Variables())
MEDIUM_BY_TRACKS = {(1,): 0.965, (2, 3): 0.865}


class Candidates:
    """Signal and background with so many tracks, weighted as ``hltml tau evaluate`` weighs them."""

    def __init__(self, files: list[str], tracks: tuple[int, ...]) -> None:
        taus, jets = (ntuple.read(file) for file in files)
        taus = taus[taus.IsTruthMatched > 0] if "IsTruthMatched" in taus.fields else taus
        self.sides = [side[np.isin(side.nTracks.to_numpy(), tracks)] for side in (taus, jets)]
        self.weight, self.plain_weight = self._weights(1), self._weights(0)
        self.signal = np.arange(len(self.weight)) < len(self.sides[0])
        self.event = np.concatenate([side.mcEventNumber.to_numpy() for side in self.sides])
        self.columns = np.vstack(list(map(columns, self.sides)))

    def _weights(self, power: int) -> np.ndarray:
        (taus, jets), given = self.sides, [side.mcEventWeight.to_numpy() ** power for side in self.sides]
        _, factors = balance(spectrum(taus.pt, given[0]), spectrum(jets.pt, given[1]), "background")
        weight = np.concatenate([given[0], given[1] * factors(jets.pt)])
        return weight / weight.mean()


def columns(candidates: ak.Array) -> np.ndarray:
    found = [candidates[name].to_numpy() for name in INPUTS[SCALARS].variables]
    for node, count in ((INPUTS[TRACKS], 4), (INPUTS[CLUSTERS], 3)):
        steps = candidates[node.name]
        leading = ak.pad_none(steps[ak.argsort(steps[node.sort_by], ascending=False)], count, clip=True)
        found += [ak.fill_none(leading[name], np.nan).to_numpy() for name in node.variables]
    return np.column_stack(found)


def boosted(known: Candidates, weight: np.ndarray) -> xgboost.XGBClassifier:
    train, held = (Split().parts(known.event) == part for part in (Part.TRAIN, Part.VALIDATION))
    return xgboost.XGBClassifier(
        n_estimators=1000, learning_rate=0.06, max_depth=5, subsample=0.7, colsample_bytree=0.7,
        early_stopping_rounds=25,
    ).fit(
        known.columns[train], known.signal[train], sample_weight=weight[train], verbose=False,
        eval_set=[(known.columns[held], known.signal[held])], sample_weight_eval_set=[weight[held]],
    )  # fmt: skip


def loss_ratio(contest: Contest, name: str, reference: str, left_out: int | None) -> float:
    ours, theirs = (1 - contest.roc(each, left_out).auc().value for each in (name, reference))
    return ours / theirs


def main(files: list[str]) -> None:
    print("| tracks | classifier | 1 - AUC | over XGBoost's | rejection at medium | over XGBoost's |")
    for tracks, medium in MEDIUM_BY_TRACKS.items():
        known, test = Candidates(files[:2], tracks), Candidates(files[2:4], tracks)
        peers = {"XGBoost": known.weight, "XGBoost without event weights": known.plain_weight}
        scores = {name: boosted(known, w).predict_proba(test.columns)[:, 1] for name, w in peers.items()}
        for model in files[4:]:
            identifier = Identifier.load(model)
            scores[model] = np.concatenate([identifier(side).score.to_numpy() for side in test.sides])
        contest = Contest(scores, test.signal, ~test.signal, test.weight, groups(test.event))
        best = max(peers, key=lambda name: contest.auc[name].value)
        for name, auc in contest.auc.items():
            ratio = jackknife(partial(loss_ratio, contest, name, best), range(GROUPS))
            rejection, gain = contest.roc(name).rejection_at(medium), contest.gain(name, best, [medium])[0]
            print(f"| {tracks} | {name} | {1 - auc.value:.4f} | {ratio} | {rejection} | {gain} |")


if __name__ == "__main__":
    main(sys.argv[1:])
