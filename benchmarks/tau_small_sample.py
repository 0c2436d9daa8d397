"""A tau identifier against plain XGBoost on the high-level variables, four tracks and three clusters.

python -m benchmarks.tau_small_sample SIGNAL BACKGROUND TEST_SIGNAL TEST_BACKGROUND MODEL...

The models must have been trained on the first two files, with the default split.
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


class Candidates:
    """Signal and background with so many tracks, weighted as ``hltml tau evaluate`` weighs them."""

    def __init__(self, files: list[str], tracks: tuple[int, ...]) -> None:
        taus, jets = (ntuple.read(file) for file in files)
        taus = taus[taus.IsTruthMatched > 0] if "IsTruthMatched" in taus.fields else taus
        self.sides = taus, jets = [side[np.isin(side.nTracks.to_numpy(), tracks)] for side in (taus, jets)]
        _, factors = balance(*(spectrum(side.pt, side.mcEventWeight) for side in self.sides), "background")
        self.weight = np.concatenate(
            [taus.mcEventWeight.to_numpy(), jets.mcEventWeight.to_numpy() * factors(jets.pt)]
        )
        self.weight /= self.weight.mean()
        _, factors = balance(*(spectrum(side.pt, 1) for side in self.sides), "background")
        self.plain_weight = np.concatenate([np.ones(len(taus)), factors(jets.pt)])
        self.signal = np.arange(len(self.weight)) < len(taus)
        self.event = np.concatenate([side.mcEventNumber.to_numpy() for side in self.sides])
        self.columns = np.vstack(list(map(columns, self.sides)))


def columns(candidates: ak.Array) -> np.ndarray:
    found = [candidates[name].to_numpy() for name in INPUTS[SCALARS].variables]
    for node, count in ((INPUTS[TRACKS], 4), (INPUTS[CLUSTERS], 3)):
        steps = candidates[node.name]
        leading = ak.pad_none(steps[ak.argsort(steps[node.sort_by], ascending=False)], count, clip=True)
        found += [ak.fill_none(leading[name], np.nan).to_numpy() for name in node.variables]
    return np.column_stack(found)


def loss_ratio(contest: Contest, name: str, left_out: int | None) -> float:
    ours, theirs = (1 - contest.roc(each, left_out).auc().value for each in (name, "XGBoost"))
    return ours / theirs


def main(files: list[str]) -> None:
    for tracks in ((1,), (2, 3)):
        known, test = Candidates(files[:2], tracks), Candidates(files[2:4], tracks)
        train, held = (Split().parts(known.event) == part for part in (Part.TRAIN, Part.VALIDATION))
        trees = xgboost.XGBClassifier(
            n_estimators=1000, learning_rate=0.06, max_depth=5, subsample=0.7, colsample_bytree=0.7,
            early_stopping_rounds=25,
        ).fit(
            known.columns[train], known.signal[train], sample_weight=known.weight[train], verbose=False,
            eval_set=[(known.columns[held], known.signal[held])], sample_weight_eval_set=[known.weight[held]],
        )  # fmt: skip
        scores = {"XGBoost": trees.predict_proba(test.columns)[:, 1]}
        for model in files[4:]:
            scores[model] = np.concatenate(
                [Identifier.load(model)(side).score.to_numpy() for side in test.sides]
            )
        for label, weight in (("weighted", test.weight), ("without event weights", test.plain_weight)):
            contest = Contest(scores, test.signal, ~test.signal, weight, groups(test.event))
            for name, auc in contest.auc.items():
                ratio = jackknife(partial(loss_ratio, contest, name), range(GROUPS))
                print(f"{tracks} tracks, {label}, {name}: 1 - AUC = {1 - auc.value:.4f}, ratio {ratio}")


if __name__ == "__main__":
    main(sys.argv[1:])
