"""What the table of `score` shows: a row per model, and a column per total, corruption, attack or step."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from build_c.recipes.recipe import EXTRA
from build_c.recipes.selection import sort_variants
from build_c.scores import footnotes
from build_c.scores.formats import PaperTable
from build_c.scores.model_score import INDICATIVE, MEAN_ATTACK, ModelScore, Scores
from build_c.scores.own_metric import OWN
from build_c.scores.sequences import SharedSequence, shared_sequences
from build_c.scores.standards import benchmark_title, group_of, heading_of
from build_c.scores.summary import PLACE
from build_c.scores.tasks import ATTACKS
from build_c.variants import Variant

NOT_COUNTED = "not counted"
MAX_STEPS = 75  # ImageNet-C once

# A table's layout is a list of these. Each says which row of a summary a column shows, and how the column is headed.
Entry = dict[str, Any]


def entry(scope: str, key: str, heading: str, higher_is_better: bool, **more: Any) -> Entry:
    defaults = {"name": "", "number": 0, "section": "", "csv_name": heading, "joins_previous": False}
    return {"scope": scope, "key": key, "heading": heading, "higher_is_better": higher_is_better} | defaults | more


def select_cells(layout: list[Entry], summaries: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Pick the cells of a `PaperTable` from the models' summaries. Entries that are joined show their mean."""
    columns = pd.DataFrame(layout or [entry("", "", "", True)])
    columns["column"] = (~columns["joins_previous"]).cumsum()
    values = pd.concat(summaries, names=["model", None])[[*PLACE, "key", "value", "low", "high"]].reset_index("model")
    cells = columns.merge(values, on=[*PLACE, "key"])
    if cells["joins_previous"].any():
        groups = cells.groupby(["column", "model"])["value"]
        cells.loc[groups.transform("size") > 1, ["low", "high"]] = float("nan")
        cells["value"] = groups.transform("mean")
    return cells[~cells["joins_previous"]]


def comparable(scores: Scores) -> Scores | None:
    """Return the scores as one table shows them, or None if they are of different kinds."""
    shown = {name: score.as_sequence or score for name, score in scores.items()}
    if len({(score.metric.keys.value, score.metadata.kind.has_corruptions) for score in shown.values()}) > 1:
        return None
    return shown | _on_the_same_variants({name: score for name, score in shown.items() if not score.steps})


def _on_the_same_variants(scores: Scores) -> Scores:
    """Where the models' means are over different variants, keep those that agree with the fullest results."""
    if len(scores) < 2:
        return scores
    fullest_first = sorted(scores, key=lambda name: -len(scores[name].counted))
    rows = pd.concat({name: scores[name].summary for name in fullest_first}, names=["model", None])
    rows = rows.assign(key=rows["key"].str.removeprefix(INDICATIVE), owner=rows.index.get_level_values("model"))
    kept = rows.groupby([*PLACE, "key"])[["over", "owner"]].transform("first")
    differs = rows["over"] != kept["over"]
    owners = kept["owner"][differs].groupby("model").first()
    return {name: scores[name].without(differs.xs(name), owners[name]) for name in scores if name in owners}


def table_parts(scores: Scores) -> dict[str, Scores]:
    """Divide the models by title: those of each sequence, and then those that have no steps."""
    parts = {sequence.title: sequence.scores for sequence in shared_sequences(scores)}
    if others := {name: score for name, score in scores.items() if not score.steps}:
        parts["without a protocol" if parts else ""] = others
    return parts


def score_table(
    scores: Scores, *, raw: bool = False, intervals: bool = False, every_total: bool = False, every_step: bool = False
) -> PaperTable:
    """Make the table. A `raw` one shows the metric itself, in place of its ratio to the reference's."""
    first, sequences = next(iter(scores.values())), {each.title: each for each in shared_sequences(scores)}
    keys = first.metric.keys
    key, content, extra_totals = keys.value, first.label(keys.value), [keys.mean]
    if first.reference and all(score.reference for score in scores.values()) and not (raw or sequences):
        key, extra_totals = keys.ratios[0].key, []
        if first.metric.shown_higher_is_better:
            content = f"{first.metric.best:g} minus {content},"
        content = f"{first.label(key)} against {first.reference.metadata.model} ({content} over the reference's)"
    if every_total:
        extra_totals = [total for score in scores.values() for total in score.totals]

    parts = []
    for title, members in table_parts(scores).items():
        layout = total_entries(members, extra_totals)
        if title in sequences:
            layout = step_entries(sequences[title], every_step=every_step) + layout
        else:
            layout += _corruption_entries(members, key) + _attack_entries()
        parts.append(select_cells(layout, {name: score.summary for name, score in members.items()}).assign(part=title))
    cells = pd.concat(parts, ignore_index=True)
    cells["digits"] = cells["key"].map(first.digits)

    has_corruptions = any(score.corruptions for score in scores.values())
    unit = ", in percent" if first.metric.is_fraction or key != keys.value else ""
    if first.metric.task == OWN:
        unit += f"; {'higher' if first.metric.higher_is_better and key == keys.value else 'lower'} is better"
    caption = f"For each corruption: {content}{unit}." if has_corruptions else "In percent."
    if sequences:
        caption = f"For each step, in the order run: {content}{unit}."
    if subject := footnotes.common_subject(scores):
        caption = f"{caption} Measured on {subject}."
    if any(len(sequence.first.steps) > MAX_STEPS for sequence in sequences.values()):
        caption += " Neighbouring steps are shown as their mean; a .csv table has every step."
    intervals = intervals and bool(cells["low"].notna().any())
    if intervals:
        caption += " Intervals are 95%."
    models = pd.DataFrame(
        [_facts(score, content if has_corruptions else "") for score in scores.values()], index=list(scores)
    )
    marks = {name: footnotes.marks(score) for name, score in scores.items()}
    return PaperTable(cells, caption, footnotes.footnotes(scores), marks, rivals(scores), models, intervals)


def total_entries(scores: Scores, extra_keys: Collection[str]) -> list[Entry]:
    """Lay out the totals that papers show, and those with the `extra_keys`."""
    totals = [item for score in scores.values() for item in score.totals.items()]
    wanted = {*extra_keys, *(key for key, total in totals if total.in_papers)}
    return [
        entry("total", key, total.label, total.higher_is_better) for key, total in dict(totals).items() if key in wanted
    ]


def _corruption_entries(scores: Scores, key: str) -> list[Entry]:
    """Lay out the corruptions under their families. As in the papers, the extra corruptions are left out."""
    first = next(iter(scores.values()))
    recipe, metric = first.recipe, first.metric
    owners = {name: score for score in scores.values() for name in score.corruptions if score.at("corruption", name)}
    counted = {variant.corruption for score in scores.values() for variant in score.counted}
    families = defaultdict[str, list[Entry]](list, {family: [] for family in recipe.families})
    for name, _ in sort_variants(recipe, (Variant(name, 0) for name in owners)):
        score = owners[name]
        group, heading = group_of(score.recipe, name), heading_of(score.recipe, name)
        if name in counted:
            family = score.family(name) or (group if recipe.families and recipe.in_families else "")
        elif group == EXTRA:
            continue
        else:
            family = NOT_COUNTED
        higher = metric.shown_higher_is_better
        found = entry("corruption", key, heading, higher and key == metric.keys.value, name=name, section=family)
        if key not in score.at("corruption", name):  # the reference lacks it
            label = score.label(metric.keys.value)
            found |= {"key": metric.keys.value, "section": f"{family} ({label})", "csv_name": f"{heading} {label}"}
            found["higher_is_better"] = higher
        families[family].append(found)
    return [each for family in sorted(families, key=lambda family: family == NOT_COUNTED) for each in families[family]]


def _attack_entries() -> list[Entry]:
    entries = [entry("variant", "accuracy", name, True, name=name, number=severity) for name, severity in ATTACKS]
    entries.append(entry("total", MEAN_ATTACK, "mean PGD", True))
    return [each | {"section": "attacks (accuracy)", "csv_name": f"{each['heading']} accuracy"} for each in entries]


def step_entries(sequence: SharedSequence, *, every_step: bool = False) -> list[Entry]:
    """Lay out the steps in the order run, and each round's mean. Past `MAX_STEPS`, neighbours share a column."""
    first = sequence.first
    key, higher = first.metric.keys.value, first.metric.shown_higher_is_better
    groups, entries = sequence.step_groups(len(first.steps) if every_step else MAX_STEPS), []
    for steps, heading, section in groups:
        for step in steps:
            found = entry("step", key, heading, higher, number=step.index, section=section)
            entries.append(found | {"csv_name": f"{step.index + 1} {step.variant}", "joins_previous": step != steps[0]})
    rounds = first.numbered("round")
    if len(groups) > len(rounds):
        entries += [entry("round", key, f"round {n}", higher, number=n, section="mean of") for n in rounds]
    return entries


def rivals(scores: Scores) -> list[list[str]]:
    """Group the models that may be ranked together: those of a standard benchmark, or else those measured alike."""
    groups = defaultdict[Hashable, list[str]](list)
    first = next(iter(scores.values()))
    any_standard = any(score.is_standard and not score.steps for score in scores.values())
    for name, score in scores.items():
        metadata, suite = score.metadata, score.metadata.known_suite
        classes = (metadata.classes, metadata.per_class, metadata.mask_values)
        if score.steps:  # not by the dataset's digest, which covers variants that a sequence does not show
            groups[metadata.suite, metadata.recipe, metadata.storage, score.results.samples, classes].append(name)
        elif not any_standard:
            is_paired = score.against_first and score.against_first.totals
            groups[(first if is_paired else score).metadata.digest, classes, tuple(score.counted)].append(name)
        elif score.is_standard:  # a release and its rebuild are one benchmark, and have the same title
            groups[suite and suite.about.title, metadata.recipe, metadata.edition].append(name)
    return [names for names in groups.values() if len(names) > 1]


def corruption_sections(scores: Iterable[ModelScore]) -> dict[str, list[str]]:
    """Group the corruptions by family. Those that no score counts come last."""
    families, counted = dict[str, str](), set[str]()
    for score in scores:
        families |= {name: score.family(name) or "" for name in score.corruptions}
        counted |= {variant.corruption for variant in score.counted}
    sections: dict[str, list[str]] = {}
    for name in sorted(families, key=lambda name: name not in counted):
        sections.setdefault(families[name] if name in counted else NOT_COUNTED, []).append(name)
    return sections


def _facts(score: ModelScore, content: str) -> dict[str, object]:
    metadata = score.metadata
    return {
        "figures": content,
        "benchmark": benchmark_title(score.results),
        "variants": footnotes.counted_text(score),
        "dataset": metadata.dataset,
        "edition": metadata.edition,
        "images": "" if score.is_own else metadata.images,
        "precision": metadata.precision,
        "protocol": metadata.protocol or ("none" if score.steps else ""),
        "batch_size": metadata.batch_size or "",
        "sequence_digest": metadata.sequence_digest,
        "standard": "" if score.is_own else "no" if score.reasons else "yes",
        "assumed": "" if score.is_own else " ".join(score.assumed),
        "remarks": " ".join([*footnotes.not_standard(score), *footnotes.left_out(score)]),
        "doubts": " ".join(score.warnings),
    }
