"""An evaluation as one HTML file, with its plots inline and nothing to fetch."""

import io
import re
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from hinrec_stream.evaluation.results import Evaluation
from hinrec_stream.evaluation.tables import CAVEAT, headline, tables

_OURS, _ALSO_OURS, _OTHER, _INK = "#1d5fd1", "#86abea", "#b4bac4", "#1c2330"
_LINES = 6
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hinrec",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _OTHER,
    "axes.axisbelow": True,
    "grid.color": "#e8ebf0",
}


def _compared(axes: Axes, evaluation: Evaluation) -> None:
    scores = sorted(headline(evaluation), key=lambda score: score.ndcg)
    colours = {"baseline": _OTHER, "outside": _OTHER}
    for place, score in enumerate(scores):
        colour = _OURS if score.method == evaluation.reference else colours.get(score.role, _ALSO_OURS)
        axes.barh(place, score.ndcg, 0.66, color=colour)
        axes.plot(score.ndcg_interval, [place] * 2, color=_INK, linewidth=1.2)
        end = (max(score.ndcg, score.ndcg_interval[1]), place)
        axes.annotate(f"{score.ndcg:.3f}", end, (5, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(scores)), [score.method for score in scores])
    axes.set_xlabel(f"NDCG@{scores[0].k}")
    axes.margins(x=0.08)
    axes.grid(axis="x")


def _over_time(axes: Axes, evaluation: Evaluation) -> None:
    reference, *others = headline(evaluation)
    days = date2num([datetime.fromtimestamp(ts, UTC) for ts in evaluation.splits[0].times])
    shown = [reference, *sorted(others, key=lambda score: -score.ndcg)][:_LINES]
    lines = axes.plot(days, np.transpose([score.ndcg_over_time for score in shown]), marker="o", markersize=3)
    lines[0].set(color=_OURS, linewidth=2.6, zorder=3)
    locator = AutoDateLocator(UTC)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, UTC))
    axes.set_ylabel(f"NDCG@{reference.k}")
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")
    axes.legend(lines, [score.method for score in shown], frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _signals(axes: Axes, evaluation: Evaluation) -> None:
    scores = sorted(headline(evaluation, ablation=True), key=lambda score: -score.ndcg_difference.mean)
    for place, score in enumerate(scores):
        lost = score.ndcg_difference
        axes.plot([-lost.high, -lost.low], [place] * 2, color=_INK, linewidth=1.2)
        axes.plot(-lost.mean, place, "o", color=_OTHER if lost.low <= 0 <= lost.high else _OURS, markersize=8)
    axes.axvline(0, color=_OTHER, linewidth=1, zorder=1)
    axes.set_yticks(range(len(scores)), [score.method.removeprefix("without ") for score in scores])
    axes.set_xlabel(f"NDCG@{scores[0].k} added")
    axes.margins(y=0.12)
    axes.grid(axis="x")


def _svg(draw: Callable[[Axes, Evaluation], None], evaluation: Evaluation, height: float) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure((9, height), layout="constrained")
        draw(figure.subplots(), evaluation)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)


def render_report(evaluation: Evaluation, log_name: str) -> str:
    """Return the page."""
    scores = headline(evaluation)
    baselines = [score for score in scores if score.role == "baseline"]
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        log_name=log_name,
        evaluation=evaluation,
        caveat=CAVEAT,
        reference=scores[0],
        rival=max(baselines, key=lambda score: score.ndcg, default=None),
        tables=list(tables(evaluation)),
        compared=_svg(_compared, evaluation, 0.7 + 0.3 * len(scores)),
        over_time=_svg(_over_time, evaluation, 3.2),
        signals=_svg(_signals, evaluation, 2.6) if headline(evaluation, ablation=True) else None,
    )
