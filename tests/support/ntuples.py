"""Toy events with taus and their products, in each way that ntuples lay out constituents."""

from functools import cache

import awkward as ak
import numpy as np
import yaml

from support.taus import write


@cache
def toy(events=900, seed=0):
    """Flavour 5 has few products, close to its axis; 0 has many, far out; 1 has one, an electron."""
    rng = np.random.default_rng(seed)
    per_event = rng.integers(0, 4, events)
    count = per_event.sum()
    flavour = rng.choice([5, 0, 1], count).astype(np.int32)
    pt, eta, phi = (
        20 + rng.exponential(20 + 3 * flavour),
        rng.normal(0, 1, count),
        rng.uniform(-3.14, 3.14, count),
    )
    lengths = np.select(
        [flavour == 5, flavour == 0], [rng.integers(1, 4, count), rng.integers(0, 7, count)], 1
    )
    owner = np.repeat(np.arange(count), lengths)
    spread = np.where(flavour == 0, 0.2, 0.04)[owner]
    products = {
        "pt": pt[owner] * rng.uniform(0.05, 0.9, len(owner)),
        "eta": rng.normal(eta[owner], spread),
        "phi": (rng.normal(phi[owner], spread) + np.pi) % (2 * np.pi) - np.pi,
        "pdgId": np.where(flavour[owner] == 1, 11, 211) * rng.choice([-1, 1], len(owner)),
    }
    taus = {
        "pt": pt,
        "eta": eta,
        "phi": phi,
        "genPt": pt * (1 + 0.1 * lengths),
        "old": rng.normal(flavour == 5),
    }
    taus = {name: x.astype(np.float32) for name, x in taus.items()} | {"genPartFlav": flavour}
    products = ak.unflatten(ak.zip({name: x.astype(np.float32) for name, x in products.items()}), lengths)
    return ak.unflatten(ak.zip(taus | {"products": products}, depth_limit=1), per_event)


def branches(layout="index", events=900, seed=0):
    taus = toy(events, seed)
    columns = {f"Tau_{name}": taus[name] for name in taus.fields if name != "products"}
    columns["event"] = 2**40 + 1000 * seed * events + 7 * np.arange(events)
    columns["genWeight"] = (
        np.random.default_rng(seed).choice([1, 2, 1, 1, 1, -0.5], events).astype(np.float32)
    )
    if layout == "nested":
        return columns | {f"TauProd_{name}": taus.products[name] for name in taus.products.fields}
    # Backwards, so that no layout has its rows in the order of the objects.
    flat = ak.flatten(taus.products[:, ::-1], axis=2)
    owner = ak.flatten(ak.broadcast_arrays(ak.local_index(taus.pt), taus.products.pt)[0][:, ::-1], axis=2)
    if layout == "index":
        return columns | {f"TauProd_{name}": flat[name] for name in flat.fields} | {"TauProd_tauIdx": owner}
    columns |= {f"TauProd_{name}": flat[name][:, ::-1] for name in flat.fields}
    return columns | {"Links_tauIdx": owner, "Links_tauProdIdx": ak.local_index(owner)[:, ::-1]}


def raw(taus):
    """What a user of the model file passes: the branches, by name."""
    products = {f"TauProd_{name}": taus.products[name] for name in taus.products.fields}
    return {"Tau": {f"Tau_{name}": taus[name] for name in ("pt", "eta", "phi")}, "products": products}


def nano(path, layout="index", change=None, **options):
    return write(path, branches(layout, **options) | (change or {}), "Events", rntuple=layout == "nested")


def task(path, **changes):
    """A task file for ``nano.root`` beside it."""
    features = [
        "log(TauProd_pt / Tau_pt)",
        "deltaR(TauProd_eta, Tau_eta, TauProd_phi, Tau_phi)",
        "abs(TauProd_pdgId) == 11",
    ]
    products = {"index": "TauProd_tauIdx", "sort_by": "TauProd_pt", "limit": 5, "features": features}
    content = {
        "files": "nano.root",
        "objects": "Tau",
        "features": ["log(Tau_pt)", "abs(Tau_eta)"],
        "sequences": {"products": products | changes.pop("products", {})},
        "classes": {
            name: {"where": f"Tau_genPartFlav == {code}"} for name, code in (("tau", 5), ("jet", 0), ("e", 1))
        },
        "network": {"kind": "transformer", "width": 8, "depth": 1, "heads": 2, "head": [16]},
        "training": {"epochs": 6, "batch_size": 64, "learning_rate": 0.02, "threads": 1},
        "bdt": {"depths": [3], "leaf_weights": [2], "trees": 20, "learning_rate": 0.3},
    }
    path.write_text(yaml.safe_dump(content | changes, sort_keys=False))
    return path
