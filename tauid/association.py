"""From seed jets to tau candidates: the axis, the tracks and clusters that belong, and the prongs."""

import math

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from nn_core.jit import kernel, subkernel
from tauid.derived import delta_phi
from tauid.regions import (
    CORE,
    CORE_CONE,
    HIT_COUNTS,
    ISOLATION,
    ISOLATION_CONE,
    MOMENTS,
    Groups,
    Records,
    Regions,
    cone,
    delta_r,
    members,
)
from tauid.variables import high_level_variables

# The tracks that ATLAS's trigger counts, in MeV and mm.
_LOWEST_PT, _WIDEST_D0, _WIDEST_DZ = 1000.0, 2.0, 0.75
# A trigger follows only tracks this close in z to the leading one, in mm.
_Z_WINDOW = 10.0


def build_candidates(regions: Regions, *, hits_and_moments: bool = True) -> ak.Array:
    """Make one candidate of each seed.

    Parameters
    ----------
    regions
        The seeds and what the detector saw around them.
    hits_and_moments
        False for a detector without hit counts and shower moments, whose candidates then lack these fields.

    Returns
    -------
    Records with ATLAS's names, in MeV and mm: kinematics, track counts, the 12 high-level variables, and
    ``tracks`` and ``clusters`` in falling order of pT. A seed with an empty core has a ``pt`` of 0.
    """
    axes, clusters = _gather_clusters(regions.seeds, regions.clusters)
    tracks = _gather_tracks(axes, regions.tracks)
    track_fields = ("pt", "d0", "z0sinThetaTJVA", "flagSet", *(HIT_COUNTS if hits_and_moments else ()))
    own_tracks = _constituents(tracks, axes, track_fields)
    return ak.Array(
        {
            **{name: axes[name].copy() for name in ("pt", "eta", "phi")},
            "ptDetectorAxis": axes["pt"].copy(),
            "ptJetSeed": regions.seeds["pt"].copy(),
            "nTracks": _count(tracks, CORE),
            "nTracksIsolation": _count(tracks, ISOLATION),
            **high_level_variables(axes, tracks, clusters, regions.cells),
            "tracks": own_tracks,
            "clusters": _constituents(clusters, axes, ("et", *(MOMENTS if hits_and_moments else ()))),
        }
    )


def _owners(groups: Groups) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(groups.start)), groups.stop - groups.start)


def _count(tracks: Groups, flag: int) -> NDArray[np.int32]:
    owners = _owners(tracks)[tracks.values["flagSet"] & flag != 0]
    return np.bincount(owners, minlength=len(tracks.start)).astype(np.int32)


def _constituents(groups: Groups, axes: Records, fields: tuple[str, ...]) -> ak.Array:
    """Turn packed groups into lists of records, in falling order of the first field."""
    owners = _owners(groups)
    values = groups.values[np.lexsort((-groups.values[fields[0]], owners))]
    columns = {name: values[name].copy() for name in fields}
    columns["dEta"] = values["eta"] - axes["eta"][owners]
    columns["dPhi"] = delta_phi(values["phi"], axes["phi"][owners])
    return ak.unflatten(ak.zip(columns), groups.stop - groups.start)


@kernel
def _gather_clusters(seeds: Records, around: Groups) -> tuple[Records, Groups]:
    """Keep the clusters of each seed's cone. The axis is the sum of those in the core of their barycentre."""
    axes = np.empty_like(seeds)
    kept = np.empty((around.stop - around.start).sum(), around.values.dtype)
    offsets = np.zeros(len(seeds) + 1, np.int64)
    end = 0
    for i, seed in enumerate(seeds):
        for cluster in members(around, i):
            if delta_r(cluster, seed["eta"], seed["phi"]) < ISOLATION_CONE:
                kept[end] = cluster
                end += 1
        offsets[i + 1] = end
        own = kept[offsets[i] : end]
        _, eta, phi = cone(own, np.float64(seed["eta"]), np.float64(seed["phi"]), ISOLATION_CONE)
        axes[i]["pt"], axes[i]["eta"], axes[i]["phi"] = cone(own, eta, phi, CORE_CONE)
    return axes, Groups(kept[:end], offsets[:-1], offsets[1:])


@subkernel
def _is_countable(track: np.void) -> bool:
    return bool(track["enough_hits"] and track["pt"] > _LOWEST_PT and abs(track["d0"]) < _WIDEST_D0)


@subkernel
def _leading(tracks: Records, axis: np.void) -> int:
    """Find the hardest countable track of the core, failing that the hardest of the cone, failing that -1."""
    best, best_rank = -1, (False, np.float32(0))
    for i, track in enumerate(tracks):
        distance = delta_r(track, axis["eta"], axis["phi"])
        if distance < ISOLATION_CONE:
            rank = (distance < CORE_CONE and _is_countable(track), track["pt"])
            if rank > best_rank:
                best, best_rank = i, rank
    return best


@subkernel
def _vertex_z(tracks: Records, lead_z: float) -> float:
    """Average z0 over all tracks of the event that start where the leading one does."""
    total = weights = 0.0
    for track in tracks:
        if abs(track["z0"] - lead_z) < _WIDEST_DZ:
            # The floor keeps one precise but displaced track from becoming the vertex.
            weight = 1 / (track["z0_error"] ** 2 + 0.1**2)
            total += weight * track["z0"]
            weights += weight
    return total / weights if weights > 0 else lead_z


@kernel
def _gather_tracks(axes: Records, around: Groups) -> Groups:
    """Keep the tracks of each cone that start near its leading track, and flag the ones that count."""
    kept = np.empty((around.stop - around.start).sum(), around.values.dtype)
    offsets = np.zeros(len(axes) + 1, np.int64)
    end = 0
    for i, axis in enumerate(axes):
        tracks = members(around, i)
        lead = _leading(tracks, axis)
        if lead >= 0:
            lead_z = tracks[lead]["z0"]
            vertex_z = _vertex_z(tracks, lead_z)
            for track in tracks:
                distance, dz = delta_r(track, axis["eta"], axis["phi"]), abs(track["z0"] - lead_z)
                if distance < ISOLATION_CONE and dz < _Z_WINDOW:
                    kept[end] = track
                    kept[end]["z0sinThetaTJVA"] = (track["z0"] - vertex_z) / math.cosh(track["eta"])
                    role = CORE if distance < CORE_CONE else ISOLATION
                    kept[end]["flagSet"] = role if _is_countable(track) and dz < _WIDEST_DZ else 0
                    end += 1
        offsets[i + 1] = end
    return Groups(kept[:end], offsets[:-1], offsets[1:])
