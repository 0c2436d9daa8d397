"""Small detector records, written out by hand."""

import numpy as np

from tauid.regions import Groups


def records(dtype, rows):
    """Records from dictionaries; the fields that a row leaves out are 0."""
    out = np.zeros(len(rows), dtype)
    for record, row in zip(out, rows, strict=True):
        for name, value in row.items():
            record[name] = value
    return out


def groups(dtype, *lists):
    """A group for each list of dictionaries."""
    offsets = np.cumsum([0, *map(len, lists)])
    return Groups.of(records(dtype, [row for rows in lists for row in rows]), offsets)


def one_each(values):
    """Each record in a group of its own."""
    return Groups.of(values, np.arange(len(values) + 1))
