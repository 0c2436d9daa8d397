"""Data for the libraries of trees, with all that their splits treat specially."""

import numpy as np

_RNG = np.random.default_rng(0)


def sample(size, missing=0.15):
    """Column 3 holds categories, 4 many zeros, and 5 is missing in training too rarely to be seen."""
    x = _RNG.normal(size=(size, 6)).round(1).astype(np.float32)
    x[:, 3], x[:, 4] = _RNG.integers(40, size=size), np.where(x[:, 4] > 0.4, 0, x[:, 4])
    y = x[:, 0] * x[:, 1] + np.sin(3 * x[:, 3]) + (x[:, 4] == 0) + x[:, 5]
    x[:, :5][_RNG.random((size, 5)) < missing] = np.nan
    return x, y + 2 * np.isnan(x[:, 2])


X, Y = sample(1500)
LABELS = {
    "real": Y,
    "positive": np.exp(Y / 4),
    "binary": (Y > 1).astype(int),
    "classes": np.digitize(Y, [0, 1.5]),
    "targets": np.column_stack([Y, Y**2 / 5]),
}
UNSEEN = sample(300)[0]
UNSEEN[::7, 5], UNSEEN[:5, 3] = np.nan, [-1, -0.5, 2.5, 40, 1e9]
