"""Fitting the joint probability's resolution function to data.

Decays only give positive significances, so the negative ones show how prompt tracks are distributed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from flavtag.chain import run_chain
from flavtag.events import Events
from flavtag.inputs.impact import MAX_MISS, MAX_SIGNIFICANCE, Shape
from flavtag.records import Depth
from flavtag.settings import ChainSettings, Resolution
from nn_core.errors import InputError

EDGES = np.concatenate([np.linspace(0, 5, 100, endpoint=False), np.geomspace(5, MAX_SIGNIFICANCE, 100)])
MIN_TRACKS = 200


def count_negative(events: Events, settings: ChainSettings) -> NDArray[np.float64]:
    """Histograms over `EDGES` of the negative r-phi and z significances, shape (2, bins). They add up."""
    found = run_chain(events, settings, Depth.IMPACT_PARAMETERS)[0]
    near = (np.abs(found.impact) < MAX_MISS).all(axis=1)
    return np.array([np.histogram(-column, EDGES)[0] for column in found.significance[near].T], np.float64)


def fit_resolution(counts: NDArray[np.float64]) -> Resolution:
    """The maximum-likelihood parameters for the histograms of `count_negative`."""
    if (fewest := int(counts.sum(axis=1).min())) < MIN_TRACKS:
        raise InputError(
            f"only {fewest} tracks have a negative impact parameter, and fitting the resolution needs "
            f"{MIN_TRACKS}; give more events"
        )
    return Resolution(rphi=_fit(counts[0]), z=_fit(counts[1]))


def _fit(counts: NDArray[np.float64]) -> Shape:
    """Expectation-maximisation of a half Gaussian and two exponentials, all cut off at the last edge."""
    centres, limit = (EDGES[1:] + EDGES[:-1]) / 2, EDGES[-1]
    shares, sigma, rates = np.array([0.8, 0.1, 0.1]), 1.0, np.array([0.3, 0.02])
    for _ in range(500):
        core = math.sqrt(2 / math.pi) / sigma * np.exp(-0.5 * (centres / sigma) ** 2)
        tails = rates[:, None] * np.exp(-rates[:, None] * centres)
        density = shares[:, None] * np.vstack([core, tails]) + 1e-300
        owned = counts * density / density.sum(axis=0)
        # The tracks that each exponential expects beyond the limit; there it has no memory of the limit.
        beyond = shares[1:] * np.exp(-rates * limit)
        unseen = counts.sum() * beyond / (1 - beyond.sum())
        totals = owned.sum(axis=1) + np.concatenate([[0], unseen]) + 1e-9
        sigma = math.sqrt(owned[0] @ centres**2 / totals[0] + 1e-6)
        rates = np.clip(totals[1:] / (owned[1:] @ centres + unseen * (limit + 1 / rates) + 1e-9), 0.005, 2)
        shares = totals / totals.sum()
    near, far = shares[1:] / shares[0]
    return sigma, float(near), float(rates[0]), float(far), float(rates[1])
