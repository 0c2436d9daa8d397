"""The peer of ``hltml tau score``: uproot, awkward and onnxruntime on one thread, with no hltml.

    python benchmarks/tau_script.py MODEL.onnx OUT.root FILE...

It reads only the branches that it needs, pads with NumPy, and batches candidates of like class and length,
so that onnxruntime computes next to no padding.
"""

import sys

import awkward as ak
import numpy as np
import onnxruntime
import uproot

SCALARS = (
    "pt mu nTracks centFrac etOverPtLeadTrk innerTrkAvgDist ChPiEMEOverCaloEME EMPOverTrkSysP "
    "ptRatioEflowApprox absipSigLeadTrk SumPtTrkFrac dRmax trFlightPathSig massTrkSys mEflowApprox ptJetSeed"
)
TRACKS = "pt d0 z0sinThetaTJVA dEta dPhi nIBLHitsAndExp nPixelHitsPlusDeadSensors nSCTHitsPlusDeadSensors"
CLUSTERS = "et dEta dPhi SECOND_R SECOND_LAMBDA CENTER_LAMBDA"
BRANCHES = {
    "scalar": [f"TauJets.{name}" for name in SCALARS.split()],
    "tracks": [f"TauTracks.{name}" for name in TRACKS.split()],
    "clusters": [f"TauClusters.{name}" for name in CLUSTERS.split()],
}
POINTS = ("very_loose", "loose", "medium", "tight")
BATCH = 512


def hardest(arrays: dict[str, ak.Array], names: list[str], limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The constituents with the largest first variable, padded to shape (n, limit, F), and their numbers."""
    counts = ak.to_numpy(ak.num(arrays[names[0]]))
    values = np.stack([ak.to_numpy(ak.flatten(arrays[name])) for name in names], axis=1, dtype=np.float32)
    # Positive floats order as their bits do, so one integer sort puts every list in order.
    owner = np.repeat(np.arange(len(counts)) << 32, counts)
    order = np.argsort(owner - values[:, 0].view(np.int32), kind="stable")
    places = (np.cumsum(counts) - counts)[:, None] + np.arange(limit)
    return values.take(order.take(places, mode="clip"), axis=0), np.minimum(counts, limit)


def scores(session: onnxruntime.InferenceSession, arrays: dict[str, ak.Array]) -> dict[str, np.ndarray]:
    scalar = np.stack([ak.to_numpy(arrays[name]) for name in BRANCHES["scalar"]], axis=1, dtype=np.float32)
    tracks, n_tracks = hardest(arrays, BRANCHES["tracks"], 10)
    clusters, n_clusters = hardest(arrays, BRANCHES["clusters"], 6)
    order = np.lexsort((n_clusters, n_tracks, np.minimum(scalar[:, 2], 2)))
    results = np.empty((len(order), 7), np.float32)
    for start in range(0, len(order), BATCH):
        rows = order[start : start + BATCH]
        feeds = {
            "scalar": scalar[rows],
            "tracks": tracks[rows, : n_tracks[rows].max()],
            "tracks_length": n_tracks[rows],
            "clusters": clusters[rows, : n_clusters[rows].max()],
            "clusters_length": n_clusters[rows],
        }
        results[rows] = np.hstack(session.run(["score", "flat_score", "identifier", "pass"], feeds))
    return {
        "score": results[:, 0].copy(),
        "flat_score": results[:, 1].copy(),
        "identifier": results[:, 2].astype(np.int32),
        **{f"pass_{point}": results[:, 3 + k] > 0 for k, point in enumerate(POINTS)},
    }


def main(model: str, output: str, *files: str) -> None:
    uproot.ZLIB.library = "deflate"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    names = [name for group in BRANCHES.values() for name in group]
    with uproot.recreate(output, compression=uproot.ZSTD(1)) as out:
        for index, path in enumerate(files):
            with uproot.open(path, handler=uproot.MemmapSource, array_cache=None) as file:
                for arrays, at in file["tree"].iterate(names, step_size=50_000, how=dict, report=True):
                    entry = np.arange(at.start, at.stop)
                    table = {"file": np.full(len(entry), index, np.int32), "entry": entry}
                    table |= scores(session, arrays)
                    if "taus" not in out:
                        out.mktree("taus", {name: column.dtype for name, column in table.items()})
                    out["taus"].extend(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
