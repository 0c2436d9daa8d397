"""The calorimeter around each jet, as a trigger reads it: showers, pile-up, noise, clusters and a seed."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from nn_core.jit import kernel, subkernel
from samples.simulation.tau.cells import FIRST_CELL, NOMINAL_PILEUP, SIDES, WIDTH, Cells
from samples.simulation.tau.clustering import find_clusters, measure_clusters
from samples.simulation.tau.showers import deposit
from tauid.regions import CELL, CLUSTER, ISOLATION_CONE, Groups, Records, cone, members, wrapped

# Showers from just outside a region reach into it.
_REACH = WIDTH / 2 + 0.05
# Regions are aligned with the hadronic cells, so that no cell knows where the jet is.
_PITCH = 0.1
# The share of the pile-up noise that comes from other bunch crossings, and so has no particles here.
_OUT_OF_TIME = 0.6
_MOST_CLUSTERS = 400


@subkernel
def _shower(et: NDArray[np.float64], impacts: Records, eta: float, phi: float, rng: Generator) -> None:
    for impact in impacts:
        if abs(impact["eta"] - eta) < _REACH and abs(wrapped(impact["phi"] - phi)) < _REACH:
            deposit(et, impact, impact["eta"] - eta, wrapped(impact["phi"] - phi), rng)


@subkernel
def _remove_baseline(et: NDArray[np.float64]) -> None:
    """Bipolar pulse shaping makes the pile-up in a layer zero on average."""
    for layer, side in enumerate(SIDES):
        own = et[FIRST_CELL[layer] : FIRST_CELL[layer] + side**2]
        mean = own.sum() / len(own)
        for cell in range(len(own)):
            own[cell] -= mean


@kernel
def read_calorimeter(
    jets: Records, hard: Groups, pileup: Groups, mu: NDArray[np.float64], cells: Cells, rng: Generator
) -> tuple[Records, Groups, Groups]:
    """Simulate the region around each of ``n`` jets.

    Parameters
    ----------
    jets : (n,)
        Directions, which only say where to look.
    hard, pileup
        For each jet, the impacts of its collision and of the others in the bunch crossing.
    mu : (n,)
        The mean number of collisions in a crossing.

    Returns
    -------
    The seed jets, and for each its clusters and the cells in them.
    """
    size = len(cells.layer)
    seeds = np.empty_like(jets)
    clusters, used = np.empty(len(jets) * _MOST_CLUSTERS + size, CLUSTER), np.empty(len(jets) * size, CELL)
    cluster_ends, cell_ends = np.zeros(len(jets) + 1, np.int64), np.zeros(len(jets) + 1, np.int64)
    height = np.empty(size)
    for i, jet in enumerate(jets):
        eta, phi = _PITCH * round(jet["eta"] / _PITCH), _PITCH * round(jet["phi"] / _PITCH)
        et = np.zeros(size)
        _shower(et, members(pileup, i), eta, phi, rng)
        _remove_baseline(et)
        _shower(et, members(hard, i), eta, phi, rng)
        out_of_time = _OUT_OF_TIME**2 * mu[i] / NOMINAL_PILEUP
        for cell in range(size):
            electronic, piled = cells.electronic_noise[cell] ** 2, cells.pileup_noise[cell] ** 2
            et[cell] += math.sqrt(electronic + out_of_time * piled) * rng.standard_normal()
            height[cell] = et[cell] / math.sqrt(electronic + piled)

        cluster = find_clusters(et, height, cells)
        free = clusters[cluster_ends[i] :]
        count = min(measure_clusters(et, cluster, cells, eta, phi, free), _MOST_CLUSTERS)
        cluster_ends[i + 1] = cluster_ends[i] + count
        end = cell_ends[i]
        for cell in range(size):
            if cluster[cell] >= 0:
                new = used[end]
                new["et"], new["eta"], new["phi"] = et[cell], eta + cells.eta[cell], phi + cells.phi[cell]
                end += 1
        cell_ends[i + 1] = end

        pt = 0.0
        for _ in range(3):
            pt, eta, phi = cone(free[:count], eta, phi, ISOLATION_CONE)
        seeds[i]["pt"], seeds[i]["eta"], seeds[i]["phi"] = pt, eta, phi
    return (
        seeds,
        Groups(clusters[: cluster_ends[-1]], cluster_ends[:-1], cluster_ends[1:]),
        Groups(used[: cell_ends[-1]], cell_ends[:-1], cell_ends[1:]),
    )
