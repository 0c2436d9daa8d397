from dataclasses import replace

import numpy as np
import pytest

from samples.simulation.dqm.runs import SimulationSettings, simulate_run


def test_the_default_has_a_hundred_histograms_in_four_datasets():
    names = {item.name for item in simulate_run(0, SimulationSettings(lumisections=10), 1).histograms}
    assert len(names) == 100
    assert {name.partition(":")[0] for name in names} == {"SingleMuon", "EGamma", "ZeroBias", "JetHT"}


def test_about_one_lumisection_in_a_hundred_is_faulty_and_luminosity_levels_or_decays():
    settings = SimulationSettings(histograms=3, bins=8)
    runs = [replace(simulate_run(index, settings, 1), histograms=()) for index in range(400)]
    share = sum((run.powered & ~run.good).sum() for run in runs) / sum(len(run.lumi) for run in runs)
    assert share == pytest.approx(0.01, abs=0.003)
    assert len({fault.kind for run in runs for fault in run.faults}) == 4
    falls = np.array(
        [run.pileup[40:50].mean() / run.pileup[:10].mean() for run in runs if len(run.lumi) > 100]
    )
    assert np.mean(falls > 0.995) > 0.2 and np.mean(falls < 0.98) > 0.4
