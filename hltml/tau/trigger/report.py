"""The tables and plots of a trigger study."""

from collections.abc import Sequence

from hltml.report import Report
from hltml.report.chains import binned, rate_axis, rate_plot, turn_on_plot
from hltml.report.plots import Tex
from hltml.tau.report import identifier_names
from tauid.card import Card
from tauid.chains import Chain
from tauid.layout import CLASSES, TITLES
from tauid.study.results import ChainResult, Study
from tauid.study.settings import StudySettings, Variant

_TRUE_PT = Tex(r"True visible $p_\mathrm{T}$ [GeV]")
_OWN_PT = Tex(r"Candidate $p_\mathrm{T}$ [GeV]")
_MU = Tex(r"$\mu$")
_STEPS = ("pT threshold", "Core tracks", "Isolation tracks", "Identification")
_TRUE_TAUS = {0: "All true taus", 1: "True 1-prong", 3: "True 3-prong"}
_RECOVERED = {"no_track": "With no track", "two_tracks": "With two tracks"}


def write(report: Report, study: Study, settings: StudySettings, card: Card) -> None:
    """Add the study to a report."""
    names = identifier_names(card.architecture)
    network = names["network"]
    if card.bdt_variables and (lacking := [TITLES[p] for p in CLASSES if p not in card.networks]):
        names["network"] += f" (BDT for {' and '.join(lacking)})"
    rate, unit = rate_axis(study.rate_unit)

    def label(chain: Chain, variant: Variant) -> str:
        return f"{names[variant.identifier]}, {variant.min_tracks}-{chain.max_tracks} tracks"

    report.section(
        "Chains",
        f"Efficiencies are for true taus that have a candidate and a pT above {settings.plateau:g} times the "
        "threshold; for a chain of several, they are per event. At equal rate, the cuts of all classes "
        "move in step until the rate is that of the chain's first row. Errors are statistical.",
    )
    for note in study.notes:
        report.text(note)
    report.table(
        ["Chain", "Identifier", "Efficiency [%]", rate, "Efficiency at equal rate [%]", "Gain [points]"],
        (
            [name, label(settings.chains[name], v.variant), v.efficiency * 100, v.rate * unit]
            + ([v.efficiency_at_equal_rate * 100, v.gain * 100] if index else ["", ""])
            for name, result in study.chains.items()
            for index, v in enumerate(result.variants)
        ),
    )
    _same_rejection(report, study, settings, network)
    _recovery(report, study, settings)
    _energy_scale(report, study)
    for name, result in study.chains.items():
        chain = settings.chains[name]
        labels = [label(chain, variant.variant) for variant in result.variants]
        report.section(name)
        header, rows = ["Step"], [list[object]([title]) for title in _STEPS]
        for column, variant in zip(labels, result.variants, strict=True):
            header += [f"{column}: efficiency [%]", f"{column}: {rate.replace('R', 'r')}"]
            for row, (efficiency, fired) in zip(rows, variant.cut_flow.values(), strict=True):
                row += [efficiency * 100, fired * unit]
        report.table(header, rows, "The cut flow.")
        last_tau = Tex(f"{_pt_label(study)} of the last tau")
        _plot_chain(report, name, result, labels, last_tau if chain.thresholds[1:] else _pt_label(study))
        _plot_rates(report, name, chain, result, labels, study.rate_unit)
    report.metrics |= vars(study) | {"settings": settings.model_dump(mode="json")}


def _pt_label(study: Study) -> str:
    """Only a sample with true pT has a response."""
    return _TRUE_PT if study.response else _OWN_PT


def _same_rejection(report: Report, study: Study, settings: StudySettings, network: str) -> None:
    if not study.same_rejection:
        return
    report.section(
        "Working points of the same rejection",
        f"For candidates above {settings.lowest.thresholds[0]:g} GeV that pass the track cuts. In each "
        f"class the taus are reweighted to the pT spectrum of the jets. The {network} has the BDT's "
        "rejection, and so its rate, where flat_score is above the cut.",
    )
    efficiencies = [f"{name} efficiency [%]" for name in ("BDT", network)]
    rows = []
    for prongs, points in study.same_rejection.items():
        for name, p in points.items():
            percents = (x * 100 for x in (p.bdt_efficiency, p.network_efficiency, p.gain))
            rows.append([TITLES[prongs], name.replace("_", " "), p.rejection, *percents, p.cut])
    report.table(["Class", "BDT working point", "Rejection", *efficiencies, "Gain [points]", "Cut"], rows)


def _recovery(report: Report, study: Study, settings: StudySettings) -> None:
    report.section(
        "Taus with a track lost or gained",
        f"The share of true taus that pass the {settings.lowest.thresholds[0]:g} GeV leg with no core track "
        "or with two. A rule that asks for exactly one or three tracks loses both.",
    )
    rows = ([_TRUE_TAUS[n], *(x * 100 for x in r.overall.values())] for n, r in study.recovery.items())
    report.table(["Taus", "Pass [%]", *(f"{title} [%]" for title in _RECOVERED.values())], rows)
    for axis, xlabel in (("pt", _pt_label(study)), ("mu", _MU)):
        for prongs, result in study.recovery.items():
            if axis in result.against:
                curves = {title: result.against[axis][group] for group, title in _RECOVERED.items()}
                figure = binned(curves, xlabel, "Share recovered", _TRUE_TAUS[prongs], logx=axis == "pt")
                figure.y.limits = 0, None
                report.figure(f"recovery_{prongs or 'all'}p_{axis}", figure)


def _energy_scale(report: Report, study: Study) -> None:
    if not study.response:
        return
    report.section(
        "Energy scale",
        "The measured over the true visible pT. Near the sample's own threshold, the taus that were "
        "measured too low are missing.",
    )
    stages = {stage.capitalize(): response for stage, response in study.response.items()}
    medians = {stage: response.median for stage, response in stages.items()}
    report.figure("response", binned(medians, _TRUE_PT, "Median response", logx=True))
    widths = {stage: response.resolution for stage, response in stages.items()}
    report.figure("resolution", binned(widths, _TRUE_PT, "Relative resolution", logx=True))


def _plot_chain(report: Report, name: str, result: ChainResult, labels: Sequence[str], xlabel: str) -> None:
    pairs = list(zip(labels, result.variants, strict=True))
    report.figure(f"{name}_turn_on", turn_on_plot({label: v.turn_on for label, v in pairs}, xlabel, name))
    if pileup := {label: v.against_pileup for label, v in pairs if v.against_pileup}:
        report.figure(f"{name}_pileup", binned(pileup, _MU, "Efficiency", name))


def _plot_rates(
    report: Report, name: str, chain: Chain, result: ChainResult, labels: Sequence[str], rate_unit: str
) -> None:
    curves = {label: v.rates for label, v in zip(labels, result.variants, strict=True)}
    curves["Threshold only"] = result.rates_without_cuts
    xlabel = "Threshold [GeV]" if len(chain.thresholds) == 1 else "Threshold of the last tau [GeV]"
    report.figure(f"{name}_rate", rate_plot(curves, chain.thresholds[-1], xlabel, rate_unit, name))
