"""The functions of an expression. Most are defined by others, so that arrays and graphs share one meaning."""

PRIMITIVES = {
    **dict.fromkeys(
        ("abs", "sign", "exp", "log", "log1p", "sqrt", "tanh", "sin", "cos", "atan", "floor", "round"), 1
    ),
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "maximum", "minimum"), 2),
    **dict.fromkeys(("greater", "greater_equal", "equal"), 2),
    "choose": 3,
}
"""What each back end provides, with the number of arguments. ``choose`` takes a condition of 1 or 0."""

REDUCTIONS = ("sum", "mean", "max", "min", "count")
"""From the steps of a sequence to its object."""

OTHER = "other"
"""In a feature of a pair of steps, the value for the second."""

DEFINITIONS = {
    ("negative", "x"): "-1 * x",
    ("true", "x"): "abs(x) > 0",
    ("not", "x"): "abs(x) <= 0",
    ("and", "a", "b"): "true(a) * true(b)",
    ("or", "a", "b"): "max(true(a), true(b))",
    ("less", "a", "b"): "b > a",
    ("less_equal", "a", "b"): "b >= a",
    ("unequal", "a", "b"): "(a > b) + (b > a)",
    ("max", "a", "b"): "maximum(a, b)",
    ("min", "a", "b"): "minimum(a, b)",
    ("mod", "a", "b"): "a - b * floor(a / b)",
    ("shifted", "a", "factor"): "floor(a / factor)",
    ("pow", "a", "b"): "exp(b * log(a))",
    ("where", "condition", "a", "b"): "choose(true(condition), a, b)",
    ("clip", "x", "low", "high"): "min(max(x, low), high)",
    ("isfinite", "x"): "abs(x) <= 3.4e38",
    ("log10", "x"): "log(x) * 0.4342944819032518",
    ("sinh", "x"): "(exp(x) - exp(-x)) / 2",
    ("cosh", "x"): "(exp(x) + exp(-x)) / 2",
    ("asinh", "x"): "sign(x) * log(abs(x) + hypot(x, 1))",
    ("tan", "x"): "sin(x) / cos(x)",
    ("atan2", "y", "x"): "where(x == 0, sign(y) * pi / 2, atan(y / x) + pi * (x < 0) * (2 * (y >= 0) - 1))",
    ("hypot", "a", "b"): "sqrt(a * a + b * b)",
    ("deltaphi", "a", "b"): "a - b + 2 * pi * ((a - b < -pi) - (a - b > pi))",
    ("deltar", "eta1", "eta2", "phi1", "phi2"): "hypot(eta1 - eta2, deltaphi(phi1, phi2))",
}
"""By name and parameters."""

SYNONYMS = {
    "fabs": "abs",
    "ln": "log",
    "power": "pow",
    "arctan": "atan",
    "arctan2": "atan2",
    "arcsinh": "asinh",
}

SIGNATURES = {
    *PRIMITIVES.items(),
    *((name, 1) for name in (*REDUCTIONS, OTHER)),
    *((name, len(parameters)) for name, *parameters in DEFINITIONS),
}
