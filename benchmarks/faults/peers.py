"""The methods in use in CMS. Each is fitted to good histograms, and gives several scores of new ones."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, gammaln, logsumexp
from sklearn.decomposition import NMF, PCA

from datacert import Histograms

Array = NDArray[np.float64]
Scorer = Callable[[Array, int], dict[str, Array]]
"""From the counts of some lumisections, and their run."""

REFERENCES = 8


def _shares(counts: Array) -> Array:
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def _errors(name: str, counts: Array, rebuilt: Array) -> dict[str, Array]:
    """The squared error, that of the ten worst bins as in ML4DQM-DC, and the chi-square."""
    squares, entries = (_shares(counts) - rebuilt) ** 2, counts.sum(axis=1, keepdims=True)
    return {
        f"{name}, squared error": squares.sum(axis=1),
        f"{name}, ten worst bins": np.partition(squares, -10, axis=1)[:, -10:].sum(axis=1),
        f"{name}, chi-square": (squares * entries**2 / (np.maximum(rebuilt, 0) * entries + 1)).sum(axis=1),
    }


def pca(good: Histograms) -> Scorer:
    fits = [PCA(k, random_state=0).fit(_shares(good.counts)) for k in (3, 8)]
    return lambda counts, _: {
        key: score
        for fit in fits
        for key, score in _errors(
            f"{fit.n_components} components", counts, fit.inverse_transform(fit.transform(_shares(counts)))
        ).items()
    }


def nmf(good: Histograms) -> Scorer:
    shares = _shares(good.counts.astype(np.float64))
    fits = [NMF(k, init="nndsvda", max_iter=400, random_state=0).fit(shares) for k in (3, 8)]
    return lambda counts, _: {
        key: score
        for fit in fits
        for key, score in _errors(
            f"{fit.n_components} components", counts, fit.transform(_shares(counts)) @ fit.components_
        ).items()
    }


def beta_binomial(good: Histograms) -> Scorer:
    """AutoDQM's: each bin's probability against the sums of the nearest good runs, as a pull."""
    runs = np.unique(good.run)
    sums = np.array([good.counts[good.run == run].sum(axis=0, dtype=np.float64) for run in runs])

    def scores(counts: Array, run: int) -> dict[str, Array]:
        n, logs = counts.sum(axis=1, keepdims=True), []
        for reference in sums[np.argsort(np.abs(runs - run))[:REFERENCES]]:
            # No bin of a reference counts as known to better than 1%.
            scale = 1 / np.sqrt(1 + (1e-4 * reference) ** 2)
            a, b = reference * scale + 1, (reference.sum() - reference) * scale + 1
            expected = n * reference / reference.sum()
            likeliest = np.maximum(*(_log_pmf(k, n, a, b) for k in (np.floor(expected), np.ceil(expected))))
            logs.append(np.minimum(_log_pmf(counts, n, a, b) - likeliest, 0))
        squares = -2 * (logsumexp(logs, axis=0) - np.log(len(logs)))
        return {"chi-square": squares.mean(axis=1), "largest pull": squares.max(axis=1)}

    return scores


def _log_pmf(k: Array, n: Array, a: Array, b: Array) -> Array:
    """But for a term that does not depend on k."""
    return np.asarray(betaln(k + a, n - k + b) - gammaln(k + 1) - gammaln(n - k + 1))


PEERS = {"PCA": pca, "NMF": nmf, "beta-binomial": beta_binomial}
