"""The commands as functions: ``hltml tau score`` is `hltml.tau_score`, with the same options.

Each is imported when it is first used, so that ``import hltml`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hltml.shadowing import shadowing

if TYPE_CHECKING:
    from hltml.cert.combine import combine as cert_json
    from hltml.cert.evaluate import evaluate as cert_evaluate
    from hltml.cert.explain import explain as cert_explain
    from hltml.cert.review import review as cert_review
    from hltml.cert.run import run as cert_run
    from hltml.cert.simulate import simulate as simulate_dqm
    from hltml.cert.train import train as cert_train
    from hltml.cert.watch import watch as cert_watch
    from hltml.demo import demo as run_demo
    from hltml.flavour.compare import compare as flav_compare
    from hltml.flavour.evaluate import evaluate as flav_evaluate
    from hltml.flavour.score import score as flav_score
    from hltml.flavour.simulate import simulate as simulate_flav
    from hltml.flavour.train import train as flav_train
    from hltml.flavour.trigger import trigger as flav_trigger
    from hltml.model.check import check as model_check
    from hltml.model.compile import compile as model_compile
    from hltml.model.convert import convert as model_convert
    from hltml.model.info import info as model_info
    from hltml.task.evaluate import evaluate
    from hltml.task.scan import scan
    from hltml.task.score import score
    from hltml.task.train import train
    from hltml.tau.evaluate import evaluate as tau_evaluate
    from hltml.tau.score import score as tau_score
    from hltml.tau.simulate import simulate as simulate_tau
    from hltml.tau.train import train as tau_train
    from hltml.tau.trigger import trigger as tau_trigger

# Every command needs these two. With our own name on the error, `python -m hltml` prints it as one line.
if _hidden := shadowing("nn_core") or shadowing("samples"):
    raise ImportError(_hidden, name=__name__)

__all__ = [
    "cert_evaluate",
    "cert_explain",
    "cert_json",
    "cert_review",
    "cert_run",
    "cert_train",
    "cert_watch",
    "evaluate",
    "flav_compare",
    "flav_evaluate",
    "flav_score",
    "flav_train",
    "flav_trigger",
    "model_check",
    "model_compile",
    "model_convert",
    "model_info",
    "run_demo",
    "scan",
    "score",
    "simulate_dqm",
    "simulate_flav",
    "simulate_tau",
    "tau_evaluate",
    "tau_score",
    "tau_train",
    "tau_trigger",
    "train",
]  # fmt: skip

# tau_score is hltml.tau.score.score, and so are the others but for these.
_ELSEWHERE = {
    "cert_json": "cert.combine",
    **{name: f"task.{name}" for name in ("evaluate", "scan", "score", "train")},
    "run_demo": "demo",
    "simulate_dqm": "cert.simulate",
    "simulate_flav": "flavour.simulate",
    "simulate_tau": "tau.simulate",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hltml.extras import naming_missing_extras

    module = _ELSEWHERE.get(name, name.replace("flav_", "flavour_").replace("_", "."))
    with naming_missing_extras():
        function = getattr(import_module(f"hltml.{module}"), module.rpartition(".")[2])
    return naming_missing_extras()(function)


def __dir__() -> list[str]:
    return __all__
