import pytest

from support.dqm import peak
from training.cert.recipe import train


@pytest.fixture(scope="package")
def certifier():
    """Two histograms of two flags, trained on six good runs."""
    return train([peak("ZeroBias:PixelPhase1/charge"), peak("JetHT:Hcal/time", seed=1)])
