"""The four working points of each prong class, as signal efficiencies."""

NAMES = ("very_loose", "loose", "medium", "tight")

Efficiencies = tuple[float, float, float, float]

#: By preset, then by prong class. "trigger" is the ATLAS high-level trigger's RNN menu and "offline" its
#: offline one, which has no 0-prong taus; they are given the 1-prong efficiencies.
PRESETS: dict[str, dict[str, Efficiencies]] = {
    "trigger": {
        "0p": (0.98, 0.90, 0.65, 0.50),
        "1p": (0.992, 0.99, 0.965, 0.94),
        "mp": (0.99, 0.98, 0.865, 0.80),
    },
    "offline": {
        "0p": (0.95, 0.85, 0.75, 0.60),
        "1p": (0.95, 0.85, 0.75, 0.60),
        "mp": (0.95, 0.75, 0.60, 0.45),
    },
}
