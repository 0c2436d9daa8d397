"""One branch's values over a range of entries, as flat arrays."""

import awkward as ak
import numpy as np

from nn_core.ragged import Nested


class Column(Nested):
    """A branch's numbers, or lists of numbers, or lists of those. Do not write to them."""

    @property
    def depth(self) -> int:
        """0 for one value an entry, 1 for a list, 2 for a list of lists."""
        return len(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets[0]) - 1 if self.offsets else len(self.values)

    def between(self, start: int, stop: int) -> "Column":
        """Some of the entries, sharing these values."""
        levels = []
        for offsets in self.offsets:
            levels.append(offsets[start : stop + 1] - offsets[start])
            start, stop = offsets[start], offsets[stop]
        return Column(self.values[start:stop], tuple(levels))

    def awkward(self) -> ak.Array:
        """The same data as an awkward array, without a copy."""
        layout = ak.contents.NumpyArray(self.values)
        for offsets in reversed(self.offsets):
            layout = ak.contents.ListOffsetArray(ak.index.Index64(offsets), layout)
        return ak.Array(layout)

    @classmethod
    def of(cls, array: ak.Array) -> "Column":
        """Flatten an awkward array. Raises TypeError unless it holds plain numbers."""
        layout = ak.to_packed(array, highlevel=False)
        offsets = []
        while layout.is_list and not layout.is_regular and not layout.parameter("__array__"):
            layout = layout.to_ListOffsetArray64(True)
            offsets.append(np.asarray(layout.offsets))
            layout = layout.content
        inner = layout
        while inner.is_regular:
            inner = inner.content
        if not (inner.is_numpy or inner.is_unknown):
            raise TypeError(f"{array.type.content} is not made of plain numbers")
        return cls(ak.to_numpy(layout), tuple(offsets))
