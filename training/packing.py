"""The layout of a batch of sequences in which no padding is stored or computed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nn_core.ragged import offsets_of

# A sequence shares an attention bucket with longer ones while it fills this fraction of their length.
BUCKET_FILL = 0.7


@dataclass(frozen=True)
class Buckets:
    """Sequences of similar length, padded side by side into one buffer."""

    slots: Tensor
    """Shape (rows,): where each packed row lies in the buffer."""
    masks: tuple[Tensor, ...]
    """One a bucket, of shape (sequences, longest): true where a slot is used."""

    def filled(self, x: Tensor) -> list[Tensor]:
        """Packed rows in the buckets, each of shape (sequences, longest, F)."""
        sizes = [mask.numel() for mask in self.masks]
        parts = x.new_zeros(sum(sizes), x.shape[1]).index_copy_(0, self.slots, x).split_with_sizes(sizes)
        return [part.view(*mask.shape, -1) for part, mask in zip(parts, self.masks, strict=True)]


class Packing:
    """Time-major order: the first steps of all sequences, then the second steps, and so on.

    Within a step the longest sequences come first, so those still running at the next step are a prefix.

    Attributes
    ----------
    sizes : list of int
        The number of rows of each step.
    starts : integer array, shape (steps + 1,)
        The first row of each step, and then the number of rows.
    owner, step : integer arrays, shape (rows,)
        The object that each row belongs to, and the row's place in that object's sequence.
    """

    def __init__(self, lengths: NDArray[np.int64], device: torch.device) -> None:
        self.lengths = lengths
        self.device = device
        self._order = np.argsort(-lengths, kind="stable")
        sizes = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
        self.sizes: list[int] = sizes.tolist()
        self.starts = offsets_of(sizes)
        self.step = np.repeat(np.arange(len(sizes)), sizes)
        self._rank = np.arange(len(self.step)) - self.starts[self.step]
        self.owner = self._order[self._rank]

    def repeat(self, x: Tensor) -> Tensor:
        """Copy each object's vector, shape (n, F), onto each of its rows."""
        return x.index_select(0, self._owner)

    def padded(self, x: Tensor, length: int) -> Tensor:
        """From (rows, F) to (n, length, F), with zeros. No sequence may be longer."""
        zeros = x.new_zeros(len(self.lengths), length, x.shape[1])
        return zeros.index_put((self._owner, self._tensor(self.step)), x)

    def sum(self, x: Tensor) -> Tensor:
        """Reduce (rows, F) to (n, F). Here and in the other reductions an empty sequence gives zeros."""
        return self._zeros(x).index_add(0, self._owner, x)

    def mean(self, x: Tensor) -> Tensor:
        return self.sum(x) / self._tensor(np.maximum(self.lengths, 1)).unsqueeze(1)

    def max(self, x: Tensor) -> Tensor:
        owner = self._owner.unsqueeze(1).expand_as(x)
        return self._zeros(x).scatter_reduce(0, owner, x, "amax", include_self=False)

    def last(self, x: Tensor) -> Tensor:
        filled = self._order[: np.count_nonzero(self.lengths)]
        rows = self.starts[self.lengths[filled] - 1] + np.arange(len(filled))
        return self._zeros(x).index_copy(0, self._tensor(filled), x.index_select(0, self._tensor(rows)))

    @cached_property
    def buckets(self) -> Buckets:
        # On a GPU a kernel launch costs more than padding does.
        fill = BUCKET_FILL if self.device.type == "cpu" else 0
        lengths = self.lengths[self._order]
        first_slot = np.zeros(len(lengths), np.int64)
        masks: list[Tensor] = []
        begin = used = 0
        while begin < len(lengths) and (longest := int(lengths[begin])):
            end = int(np.count_nonzero(lengths >= max(fill * longest, 1)))
            first_slot[begin:end] = used + longest * np.arange(end - begin)
            masks.append(self._tensor(np.arange(longest) < lengths[begin:end, None]))
            used += longest * (end - begin)
            begin = end
        return Buckets(self._tensor(first_slot[self._rank] + self.step), tuple(masks))

    @cached_property
    def _owner(self) -> Tensor:
        return self._tensor(self.owner)

    def _zeros(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(self.lengths), x.shape[1])

    def _tensor(self, array: NDArray[np.int64] | NDArray[np.bool_]) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)
