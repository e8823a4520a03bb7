"""The page of `score --report`: one HTML file that needs no network and no script. `report.html` lays it out."""

from functools import partial
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from build_c.errors import some_of
from build_c.markup import one_line
from build_c.options import Options
from build_c.scores import charts, footnotes, stream_tables
from build_c.scores.diagnostics import worst_classes
from build_c.scores.examples import examples_for, own_picture
from build_c.scores.formats import PaperTable, pivot, with_section_rows
from build_c.scores.intervals import Estimate
from build_c.scores.model_score import ModelScore, Scores
from build_c.scores.pairing import verdict, why_no_verdict
from build_c.scores.paper_tables import entry, score_table, select_cells, table_parts, total_entries
from build_c.scores.results import variant_of
from build_c.scores.sequences import sequence_title
from build_c.scores.standards import benchmark_title, heading_of
from build_c.scores.streams import StreamScores
from build_c.scores.terminal import calibration_table
from build_c.scores.text import interval_text
from build_c.variants import CLEAN

_MAX_CLASSES, _MODELS_PER_TABLE = 8, 6
_EMPTY_SECTIONS: dict[str, Any] = {
    name: {}
    for name in (
        "examples",
        "verdicts",
        "unpaired",
        "severity_charts",
        "corruption_bars",
        "paired",
        "calibrations",
        "classes",
        "notes",
    )
}


def report_page(scores: Scores, options: Options) -> str:
    intervals, first = "intervals" in options or len(scores) == 1, next(iter(scores.values()))
    table = score_table(scores, raw="raw" in options, intervals=intervals, every_total=True).captioned(options)
    paired = {name: score for name, score in scores.items() if score.against_first and score.against_first.estimates}
    sequence_charts, severity_charts = charts.sequence_charts(scores), charts.severity_charts(scores)
    titles = (benchmark_title(score.results) for score in scores.values())
    return _render(
        table,
        options,
        first=first,
        examples=examples_for(first),
        subject=footnotes.common_subject(scores) or ", ".join(filter(None, dict.fromkeys(titles))),
        answer=_answer(scores, table.ranks_all),
        headline_bars=_headline_bars(scores),
        warnings=footnotes.collect(scores, lambda score: score.warnings),
        verdicts={name: found for name, score in scores.items() if (found := verdict(name, score))},
        unpaired=footnotes.collect(scores, why_no_verdict),
        not_standard=footnotes.collect(scores, footnotes.not_standard),
        sequence_charts=sequence_charts,
        severity_charts=severity_charts,
        corruption_bars=None if sequence_charts or severity_charts else charts.corruption_bars(scores),
        paired=paired,
        difference_tables=_model_tables(table.marks, _differences(scores, paired)) if paired else [],
        calibrations=_calibrations(scores),
        classes={name: html for name, score in scores.items() if (html := _class_table(score))},
        measured=_measured(scores),
        notes=footnotes.other_notes(scores),
    )


def stream_report_page(scores: StreamScores, options: Options) -> str:
    table = stream_tables.stream_table(scores).captioned(options)
    means = [column for column in stream_tables.stream_columns(scores) if column.is_mean]
    styles = {name: charts.style_of(number) for number, name in enumerate(scores.models)}
    axis = charts.value_axis("", (Estimate(value) for column in means for value in column.values.values()))
    return _render(
        table,
        options,
        subject=stream_tables.subject(scores),
        answer=_stream_answer(means, scores),
        headline_bars=[
            (
                [charts.Bar(table.name(name), styles[name], Estimate(value)) for name, value in each.values.items()],
                axis._replace(label=f"{each.difficulty}, {each.heading}: accuracy (%), higher is better"),
                1,
            )
            for each in means
        ],
        warnings=footnotes.collect(scores.models, lambda model: model.warnings),
        not_standard=footnotes.collect(scores.models, stream_tables.not_standard),
        sequence_charts=charts.stream_charts(scores),
        measured=[
            (
                [name],
                {
                    f"sequence {each.metadata.stream}": each.metadata.sequence_digest or "unfinished"
                    for each in model.streams
                },
            )
            for name, model in scores.models.items()
        ],
    )


def _stream_answer(means: list[stream_tables.Column], scores: StreamScores) -> str:
    """Write the page's heading. It ranks the models only if they all saw the same streams."""
    if any(len(column.values) < len(scores.models) for column in means):
        return "These results are not all on the same streams, so they are not ranked"
    clauses = []
    for column in means:
        values = pd.Series(column.values).round(1)
        leaders = some_of(list(values.index[values == values.max()]))
        clauses.append(f"{values.max():.1f} on {column.difficulty}" + (f" ({leaders})" if len(values) > 1 else ""))
    first, *others = scores.models
    subject = "highest mean accuracy" if others else f"mean accuracy of {first}"
    reservation = ", but a value may be wrong" if any(model.warnings for model in scores.models.values()) else ""
    return f"The {subject} is {', '.join(clauses)}{reservation}"


def _render(table: PaperTable, options: Options, **sections: Any) -> str:
    """Fill in `report.html`. A section that is not given is left out."""
    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(
        loader=loader,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,  # it is rendered only once
    )
    return templates.get_template("report.html").render(
        _EMPTY_SECTIONS | sections,
        version=version("build-c"),
        scores=list(table.marks),
        symbol=_symbol,
        model=partial(_model_html, table.marks),
        style_of=charts.style_of,
        interval_text=interval_text,
        picture=own_picture(options["picture"]) if "picture" in options else None,
        table=table,
        score_tables={title: _model_tables(table.marks, wide) for title, wide in table.parts(_score_cell)},
    )


def _symbol(style: charts.Style) -> Markup:
    return Markup('<span class="key" style="color: {}">{}</span>').format(style.colour, style.symbol)


def _model_html(marks_by_model: dict[str, str], name: str) -> Markup:
    marks = marks_by_model[name]
    breakable = escape(name).replace("/", Markup("/<wbr>"))
    symbol = _symbol(charts.style_of(list(marks_by_model).index(name)))
    return Markup('{}<span class="name">{}</span>{}').format(symbol, breakable, marks and f"\N{NO-BREAK SPACE}{marks}")


def _html(frame: pd.DataFrame, classes: str = "") -> Markup:
    """Write a table whose cells and headings are HTML already."""
    with pd.option_context("display.max_colwidth", None):
        return Markup(frame.to_html(escape=False, border=0, classes=classes or None, justify="unset"))


def _model_tables(marks: dict[str, str], wide: pd.DataFrame) -> list[tuple[list[str], Markup]]:
    """Write a `pivot` with a column per model. Return each table with its models."""
    frame = with_section_rows(wide.rename(columns=lambda text: str(escape(text))), '<span class="section">{}</span>')
    tables = []
    for left in range(0, len(frame.columns), _MODELS_PER_TABLE):
        piece = frame.iloc[:, left : left + _MODELS_PER_TABLE]
        tables.append((list(piece.columns), _html(piece.rename(columns=partial(_model_html, marks)))))
    return tables


def _score_cell(cell: Any) -> str:
    value = f"<b>{cell.text}</b>" if cell.is_best else cell.text
    return f"{value} <small>{cell.interval}</small>" if cell.interval else value


def _differences(scores: Scores, paired: Scores) -> pd.DataFrame:
    """Make a `pivot` of the differences in the totals and in each counted corruption's mean."""
    first = next(iter(scores.values()))
    key, higher = first.metric.keys.value, first.metric.shown_higher_is_better
    layout = total_entries(paired, [key for score in paired.values() for key in score.totals])
    for name in dict.fromkeys(variant.corruption for variant in first.counted):
        section = f"{first.label(key)} by corruption"
        layout.append(entry("corruption", key, heading_of(first.recipe, name), higher, name=name, section=section))
    differences = {name: score.against_first.differences for name, score in paired.items() if score.against_first}
    cells = select_cells(layout, differences)
    cells["digits"] = cells["key"].map(first.digits)
    return pivot(cells.assign(html=list(map(_difference_cell, cells.itertuples()))), "html", list(paired))


def _difference_cell(cell: Any) -> str:
    difference = Estimate(cell.value, cell.low, cell.high)
    text = f"{difference.value:+z.{cell.digits}f}"
    if difference.could_be_chance:
        text = f'<span class="faint">≈ {text}</span>'
    elif difference.interval:
        text = f'<b class="{"better" if (difference.value > 0) == cell.higher_is_better else "worse"}">{text}</b>'
    if difference.interval:
        text += f" <small>{interval_text(difference.interval)}</small>"
    return text.replace("-", "−")


def _calibrations(scores: Scores) -> dict[str, tuple[charts.Chart, Markup]]:
    """Return the reliability diagram and the table of each model that has them."""
    found = {}
    for number, (name, score) in enumerate(scores.items()):
        if score.calibrations:
            chart = charts.reliability_chart(score, charts.style_of(number))
            keys = {curve.name: f"{_symbol(curve.style)}{curve.name}" for curve in chart.curves}
            found[name] = chart, _html(calibration_table(score).rename(index=keys), "small")
    return found


def _class_table(score: ModelScore) -> Markup | None:
    if not score.per_sample:
        return None
    mistakes, counted = score.per_sample.mistakes, set(score.counted)
    corrupted = [each for key, each in mistakes.items() if variant_of(key) in counted]
    clean = [each for key, each in mistakes.items() if variant_of(key) == CLEAN and CLEAN not in counted]
    if not corrupted or (worst := worst_classes(corrupted, clean, score.per_sample.class_names, _MAX_CLASSES)).empty:
        return None

    def confusions(taken_for: list[tuple[str, float]]) -> str:
        return "".join(
            f'<div>{escape(name)}&nbsp;<span class="faint">{part:.0f}%</span></div>' for name, part in taken_for
        )

    columns = {
        "images": worst["images"].map("{:,}".format),
        **({"clean": worst["clean"].map("{:.0f}".format)} if clean else {}),
        "error": worst["error"].map("<b>{:.0f}</b>".format),
        "taken for": worst["taken_for"].map(confusions),
    }
    table = pd.DataFrame(columns).set_axis([str(escape(name)) for name in worst["name"]])
    return _html(table.rename_axis(columns="class"), "small classes")


def _common_headline(scores: Scores) -> str | None:
    """Return the key of the most important total that every model has."""
    first = next(iter(scores.values()))
    choices = [first.headline, first.metric.keys.mean, *first.totals]
    return next((key for key in choices if all(key in score.totals for score in scores.values())), None)


def _answer(scores: Scores, are_alike: bool) -> str:
    """Write the page's heading. It ranks the models only if they were measured alike."""
    key, parts = _common_headline(scores), table_parts(scores)
    if not key:
        return f"Scores of {', '.join(scores)}"
    if any(score.unlike for score in scores.values()):
        return "These results are not all over the same variants, so they are not ranked"
    name, total = next(iter(scores)), next(iter(scores.values())).totals[key]
    digits = scores[name].digits(key)
    if len(scores) == 1:
        return f"The {total.label} of {name} is {total.estimate.value:z.{digits}f}{_reservation(scores, [name], key)}"
    if not are_alike or any(len(members) < 2 for members in parts.values()):
        return f"These results were not all measured alike, so their {total.label} is not ranked"
    clauses = []
    for title, members in parts.items():
        values = pd.Series({name: round(score.totals[key].estimate.value, digits) for name, score in members.items()})
        best, superlative = (values.max(), "highest") if total.higher_is_better else (values.min(), "lowest")
        leaders = list(values.index[values == best])
        who = f"{leaders[0]} has" if len(leaders) == 1 else f"{some_of(leaders)} share"
        where = f" ({title})" if len(parts) > 1 else ""
        clauses.append(
            f"{who} the {superlative} {total.label}{where}, {best:z.{digits}f}{_reservation(members, leaders, key)}"
        )
    return "; ".join(clauses)


def _reservation(scores: Scores, leaders: list[str], key: str) -> str:
    if any(scores[name].warnings for name in leaders):
        return ", but that value may be wrong"
    for name, score in scores.items():
        pairing = score.against_first
        difference = pairing.totals.get(key) if pairing and leaders in ([name], [pairing.first]) else None
        if difference and difference.could_be_chance:
            return ", but its lead could be chance"
    return ""


def _headline_bars(scores: Scores) -> list[tuple[list[charts.Bar], charts.Axis, int]]:
    """Return the rankings at the top of the page, each with its axis and decimals."""
    key, first = _common_headline(scores), next(iter(scores.values()))
    if not key:
        return []
    bars = {
        name: charts.Bar(footnotes.with_marks(name, score), charts.style_of(number), score.totals[key].estimate)
        for number, (name, score) in enumerate(scores.items())
    }
    total = first.totals[key]
    unit = " (%)" if first.in_percent(key) and "%" not in total.label else ""
    caption = f"{total.label}{unit}, {'higher' if total.higher_is_better else 'lower'} is better"
    axis = charts.value_axis(caption, (bar.estimate for bar in bars.values()))
    return [
        (
            [bars[name] for name in members],
            axis._replace(label=f"{title}: {caption}") if title else axis,
            first.digits(key),
        )
        for title, members in table_parts(scores).items()
    ]


def _measured(scores: Scores) -> list[tuple[list[str], dict[str, str]]]:
    """Return the facts of each measurement, with the models that share them."""
    models: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, score in scores.items():
        models.setdefault(tuple(_facts(score).items()), []).append(name)
    return [(names, dict(facts)) for facts, names in models.items()]


def _facts(score: ModelScore) -> dict[str, str]:
    metadata, samples = score.metadata, score.results.samples
    facts = {
        "benchmark": benchmark_title(score.results) or "not named",
        "variants": footnotes.counted_text(score),
        "dataset": one_line(metadata.dataset),
        "digest": metadata.digest if metadata.has_digest else "",
        "recipe": metadata.recipe if metadata.kind.has_corruptions and not score.results.guessed else "",
        "storage": metadata.storage if metadata.kind.computed else "",
        "samples": f"{samples:,}" if samples else "",
        "reference": score.reference.metadata.model if score.reference else "",
        "protocol": sequence_title(score) if metadata.protocol else "",
        "sequence digest": metadata.sequence_digest,
    }
    return {name: fact for name, fact in facts.items() if fact}
