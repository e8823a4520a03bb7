"""The columns of a table of scores: totals, corruptions, attacks, and the steps of a protocol."""

from collections import defaultdict
from collections.abc import Collection
from statistics import fmean

from build_c.recipes.recipe import EXTRA
from build_c.recipes.variant_choice import in_order
from build_c.scores.figures.estimates import Estimate
from build_c.scores.figures.score import MEAN_ATTACK, Line, Score
from build_c.scores.metrics import ATTACKS
from build_c.scores.output.sequences import Sequence
from build_c.scores.output.tables.grid import Column
from build_c.scores.output.wording import NOT_COUNTED
from build_c.scores.records.results import Step
from build_c.variants import Variant

MOST_STEPS = 75  # ImageNet-C, once


def total_columns(rows: list[Score], also: Collection[str]) -> list[Column]:
    """Those that any row's paper would show, and those with the keys `also`."""
    totals = [total for score in rows for total in score.totals]
    wanted = {*also, *(total.key for total in totals if total.in_table)}
    return [
        Column(total.label, [score.summary.get(key) for score in rows], total.higher_is_better)
        for key, total in {total.key: total for total in totals}.items()
        if key in wanted
    ]


def corruption_columns(rows: list[Score], figure: str) -> list[Column]:
    """Under their families. The extra corruptions are left out, as in the papers, unless nothing else was measured."""
    metric, recipe = rows[0].results.metric, rows[0].results.recipe
    lines = {name: line for score in rows for name, line in score.corruptions.items()}
    counted = {variant.corruption for score in rows for variant in score.counted}
    columns = defaultdict[str, list[Column]](list, {family: [] for family in recipe.families})
    for name, _ in in_order(recipe, (Variant(name, 0) for name in lines)):
        line = lines[name]
        if name in counted:
            group = line.family or (line.group if recipe.families and recipe.in_families else "")
        elif line.group == EXTRA:
            continue
        else:
            group = NOT_COUNTED
        key = figure if figure in line.figures else metric.shown.name  # the reference may lack a corruption
        values = [score.corruptions.get(name, Line()).figures.get(key) for score in rows]
        unit = "" if key == figure else metric.labels[key]
        columns[group].append(Column(line.column or name, values, metric.higher_is_better, group, unit))
    return [column for group in sorted(columns, key=lambda group: group == NOT_COUNTED) for column in columns[group]]


def attack_columns(rows: list[Score]) -> list[Column]:
    values = {name: [score.attacks.get(name) for score in rows] for name, _ in ATTACKS}
    values["mean PGD"] = [score.summary.get(MEAN_ATTACK) for score in rows]
    return [Column(name, found, True, "attacks", "accuracy", apart=True) for name, found in values.items()]


def step_columns(sequence: Sequence, *, fold: bool = True) -> list[Column]:
    """The steps in the order run, and each round's mean. Past `MOST_STEPS`, neighbours share a column."""
    rows, higher = list(sequence.scores.values()), sequence.leader.results.metric.higher_is_better
    stretches = sequence.stretches(MOST_STEPS if fold else len(sequence.steps))
    columns = []
    for steps, heading, in_round in stretches:
        values = [_mean(score, steps) for score in rows]
        columns.append(Column(heading, values, higher, in_round, name=f"{steps[0].index + 1} {steps[0].variant}"))
    if len(stretches) > len(sequence.leader.rounds):
        columns += [
            Column(f"round {number}", [score.rounds.get(number) for score in rows], higher, "mean of")
            for number in sequence.leader.rounds
        ]
    return columns


def _mean(score: Score, steps: list[Step]) -> Estimate:
    if len(steps) == 1:
        return score.steps[steps[0]]
    return Estimate(fmean(score.steps[step].value for step in steps), None)
