"""The 12 high-level variables, with ATLAS's definitions and its values for "undefined"."""

import math

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import kernel, subkernel
from tauid.regions import CORE, CORE_CONE, ISOLATION, Groups, Records, delta_r, members

NAMES = (
    "centFrac",
    "etOverPtLeadTrk",
    "innerTrkAvgDist",
    "absipSigLeadTrk",
    "SumPtTrkFrac",
    "dRmax",
    "trFlightPathSig",
    "massTrkSys",
    "ChPiEMEOverCaloEME",
    "EMPOverTrkSysP",
    "ptRatioEflowApprox",
    "mEflowApprox",
)
UNDEFINED = -1111.0
PION_MASS = 139.57

_CENTRAL_CONE = 0.1
_COUNT = len(NAMES)

Momentum = tuple[float, float, float, float]


def high_level_variables(
    axes: Records, tracks: Groups, clusters: Groups, cells: Groups
) -> dict[str, NDArray[np.float32]]:
    """Compute the variables of ``n`` candidates.

    Parameters
    ----------
    axes : (n,)
        The calorimeter's pT (MeV) and direction of each candidate.
    tracks, clusters, cells
        The candidates' own tracks, with ``flagSet``, and clusters; and the cells around them.

    Returns
    -------
    An array of shape (n,) for each of `NAMES`. Masses are in MeV.
    """
    return dict(zip(NAMES, _compute(axes, tracks, clusters, cells), strict=True))


@subkernel
def _plus(total: Momentum, pt: float, direction: np.void, mass: float) -> Momentum:
    pt, eta, phi = np.float64(pt), np.float64(direction["eta"]), np.float64(direction["phi"])
    pz = pt * math.sinh(eta)
    energy = math.sqrt(pt * pt + pz * pz + mass * mass)
    return total[0] + pt * math.cos(phi), total[1] + pt * math.sin(phi), total[2] + pz, total[3] + energy


@subkernel
def _mass(p: Momentum) -> float:
    return math.sqrt(max(p[3] ** 2 - p[0] ** 2 - p[1] ** 2 - p[2] ** 2, 0.0))


@subkernel
def _ratio(numerator: float, denominator: float, otherwise: float) -> float:
    return numerator / denominator if denominator != 0 else otherwise


@subkernel
def _flight_significance(tracks: Records, phi: float) -> float:
    """Fit straight core tracks to a point, and return its distance along the candidate over the error.

    With u along the candidate and v across it, a track at angle a to it has ``d0 = v cos a - u sin a`` and
    ``z0 = z - (u cos a + v sin a) cot theta``. Both are linear, so the fit is one 3 by 3 system.
    """
    uu = uv = uz = vv = vz = zz = bu = bv = bz = 0.0
    count = 0
    for track in tracks:
        if track["flagSet"] & CORE:
            count += 1
            sin, cos = math.sin(track["phi"] - phi), math.cos(track["phi"] - phi)
            cot = math.sinh(np.float64(track["eta"]))
            for u, v, z, value, error in (
                (-sin, cos, 0.0, track["d0"], track["d0_error"]),
                (-cos * cot, -sin * cot, 1.0, track["z0"], track["z0_error"]),
            ):
                w = 1 / np.float64(error) ** 2
                uu, uv, uz = uu + w * u * u, uv + w * u * v, uz + w * u * z
                vv, vz, zz = vv + w * v * v, vz + w * v * z, zz + w * z * z
                bu, bv, bz = bu + w * u * value, bv + w * v * value, bz + w * z * value
    cu, cv, cz = vv * zz - vz * vz, uz * vz - uv * zz, uv * vz - uz * vv
    determinant = uu * cu + uv * cv + uz * cz
    # Parallel tracks meet nowhere: what is left of the determinant is then rounding.
    if count < 2 or not determinant > 1e-12 * uu * cu:
        return UNDEFINED
    return (cu * bu + cv * bv + cz * bz) / math.sqrt(determinant * cu)


@subkernel
def _cell_sums(cells: Records, eta: float, phi: float) -> tuple[float, float]:
    central = core = 0.0
    for cell in cells:
        distance = delta_r(cell, eta, phi)
        if distance < CORE_CONE:
            core += cell["et"]
        if distance < _CENTRAL_CONE:
            central += cell["et"]
    return central, core


@subkernel
def _cluster_sums(clusters: Records, eta: float, phi: float, flow: Momentum) -> tuple[float, float, Momentum]:
    """Return the EM and hadronic energy, and ``flow`` plus the two leading EM deposits of the core."""
    em = hadronic = first_energy = second_energy = 0.0
    first = second = -1
    for i, cluster in enumerate(clusters):
        cosh = math.cosh(cluster["eta"])
        em += cluster["et"] * cosh * cluster["em_fraction"]
        hadronic += cluster["et"] * cosh * (1 - cluster["em_fraction"])
        if delta_r(cluster, eta, phi) < CORE_CONE:
            energy = cluster["em_et"] * cosh
            if energy > first_energy:
                first, first_energy, second, second_energy = i, energy, first, first_energy
            elif energy > second_energy:
                second, second_energy = i, energy
    for i in (first, second):
        if i >= 0:
            flow = _plus(flow, clusters[i]["em_et"], clusters[i], 0.0)
    return em, hadronic, flow


@subkernel
def _one(axis: np.void, tracks: Records, clusters: Records, cells: Records) -> tuple[float, ...]:
    eta, phi = np.float64(axis["eta"]), np.float64(axis["phi"])
    core_pt = core_p = isolation_pt = weighted_distance = widest = lead_pt = lead_significance = 0.0
    core = counted = (0.0, 0.0, 0.0, 0.0)
    for track in tracks:
        if track["flagSet"] & (CORE | ISOLATION):
            counted = _plus(counted, track["pt"], track, PION_MASS)
        if track["flagSet"] & CORE:
            core = _plus(core, track["pt"], track, PION_MASS)
            distance = delta_r(track, eta, phi)
            core_pt += track["pt"]
            core_p += track["pt"] * math.cosh(track["eta"])
            weighted_distance += track["pt"] * distance
            widest = max(widest, distance)
            if track["pt"] > lead_pt:
                lead_pt, lead_significance = track["pt"], abs(track["d0"]) / track["d0_error"]
        elif track["flagSet"] & ISOLATION:
            isolation_pt += track["pt"]
    central_et, core_et = _cell_sums(cells, eta, phi)
    em, hadronic, flow = _cluster_sums(clusters, eta, phi, core)
    return (
        _ratio(central_et, core_et, UNDEFINED),
        _ratio(core_et, lead_pt, 0.0),
        _ratio(weighted_distance, core_pt, 0.0),
        lead_significance,
        _ratio(isolation_pt, core_pt + isolation_pt, 0.0),
        widest,
        _flight_significance(tracks, phi),
        _mass(counted),
        _ratio(core_p - hadronic, em, UNDEFINED),
        _ratio(em, core_p, UNDEFINED),
        _ratio(math.hypot(flow[0], flow[1]), axis["pt"], UNDEFINED),
        _mass(flow),
    )


@kernel
def _compute(axes: Records, tracks: Groups, clusters: Groups, cells: Groups) -> NDArray[np.float32]:
    table = np.empty((_COUNT, len(axes)), np.float32)
    for i in range(len(axes)):
        values = _one(axes[i], members(tracks, i), members(clusters, i), members(cells, i))
        for k in range(_COUNT):
            table[k, i] = values[k]
    return table
