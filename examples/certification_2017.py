"""Train on the first half of 2017 and certify the second, from Python, on histograms in memory.

    python examples/certification_2017.py DATA

DATA holds dqm/main_diagonal_2017.csv (mniedzie/ML4DQM-DC_SharedTools), and the CMS certification team's
lumi/dcs_2017.txt and lumi/golden_2017_prompt.txt.
"""

import sys
from pathlib import Path

import numpy as np

from datacert import Conditions
from datacert.performance import Labels, Performance
from samples.dqm.files import read_histograms
from samples.dqm.lumi_json import read_lumi_json
from training.cert.recipe import merged, train

data = Path(sys.argv[1])
(histograms,) = merged(read_histograms(data / "dqm/main_diagonal_2017.csv"))
golden = read_lumi_json(data / "lumi/golden_2017_prompt.txt")
conditions = Conditions(dcs=read_lumi_json(data / "lumi/dcs_2017.txt"))

early = histograms.run <= np.median(histograms.run)
verdicts = train([histograms[early]], golden, conditions)([histograms[~early]], conditions)

for item in verdicts.review()[:10]:
    print(f"run {item.run}, lumisections {item.first} to {item.last}: {item.account}")
print("AUC", Performance.of(verdicts.lumisections, Labels(golden)).auc)
