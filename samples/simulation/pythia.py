"""Pythia 8 events as flat arrays. Pythia's own units are kept: GeV and mm."""

from collections.abc import Sequence
from dataclasses import dataclass

import awkward as ak
import numpy as np
import pythia8mc
from numpy.typing import NDArray

from nn_core.errors import InputError
from nn_core.ragged import offsets_of

# Pythia takes seeds from 1 to this; 0 would mean "from the clock".
_LARGEST_SEED = 900_000_000
# Momentum conservation is Pythia's own test, and costs a tenth of a light event.
_DEFAULTS = ("Print:quiet = on", "Check:event = off")


@dataclass(frozen=True)
class Events:
    """Whole event records, one after the other, with ``m`` particles in ``n`` events.

    Attributes
    ----------
    offsets : (n + 1,)
        Event ``i`` is rows ``offsets[i]:offsets[i + 1]``. Its first row stands for the whole event.
    weight : (n,)
        1 unless the phase space is biased.
    pdg, status : (m,)
        Particle code and Pythia's status, which is positive in the final state.
    mothers, daughters : (m, 2)
        Pythia's two indices of each kind, as rows of these arrays; -1 for none.
    charge : (m,)
        In units of e.
    momentum : (m, 4)
        px, py, pz, E in GeV.
    vertex : (m, 3)
        Where the particle was made, in mm.
    """

    offsets: NDArray[np.int64]
    weight: NDArray[np.float64]
    pdg: NDArray[np.int32]
    status: NDArray[np.int32]
    mothers: NDArray[np.int64]
    daughters: NDArray[np.int64]
    charge: NDArray[np.float64]
    momentum: NDArray[np.float64]
    vertex: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def event(self) -> NDArray[np.int64]:
        """The event of each particle, shape (m,)."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))


class Generator:
    """An initialised Pythia.

    Parameters
    ----------
    settings
        Lines as in a Pythia command file, such as ``"HardQCD:all = on"``.
    seed
        One integer or several, such as ``(seed, chunk)``. The same seed gives the same events.
    """

    def __init__(self, settings: Sequence[str], seed: int | Sequence[int]) -> None:
        own_seed = 1 + int(np.random.SeedSequence(seed).generate_state(1)[0]) % _LARGEST_SEED
        self._pythia = pythia8mc.Pythia("", False)
        for line in (*_DEFAULTS, *settings, "Random:setSeed = on", f"Random:seed = {own_seed}"):
            if not self._pythia.readString(line):
                raise InputError(f"Pythia does not know the setting {line!r}.")
        if not self._pythia.init():
            raise InputError(f"Pythia cannot start with these settings: {'; '.join(settings)}.")

    def events(self, count: int) -> Events:
        """Generate the next ``count`` events (at least one). Each particle takes about 200 bytes."""
        batch = self._pythia.nextBatch(count)
        sizes = ak.to_numpy(ak.num(batch.prt))
        offsets = offsets_of(sizes)
        first = np.repeat(offsets[:-1], sizes)[:, None]
        record = ak.flatten(batch.prt)

        def columns(table: ak.Array, *names: str) -> NDArray[np.float64]:
            return np.stack([np.ma.filled(ak.to_numpy(table[name]), 0) for name in names], axis=1)

        def rows(*names: str) -> NDArray[np.int64]:
            index = columns(record, *names).astype(np.int64)
            return np.where(index > 0, index + first, -1)

        pdg = ak.to_numpy(record["id"])
        codes, which = np.unique(pdg, return_inverse=True)
        return Events(
            offsets=offsets,
            weight=ak.to_numpy(batch.info.weights[:, 0]),
            pdg=pdg,
            status=ak.to_numpy(record["status"]),
            mothers=rows("mother1", "mother2"),
            daughters=rows("daughter1", "daughter2"),
            charge=np.array([self._pythia.particleData.charge(code) for code in codes.tolist()])[which],
            momentum=columns(record["p"], "px", "py", "pz", "e"),
            vertex=columns(record["vProd"], "px", "py", "pz"),
        )

    @property
    def cross_section(self) -> float:
        """Pythia's estimate from the events so far, in pb."""
        return float(self._pythia.infoPython().sigmaGen()) * 1e9
