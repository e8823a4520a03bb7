"""From a model's figures to its score: their means, and their ratios to a reference model's or to the clean one."""

from build_c.errors import UsageError, some_of
from build_c.recipes.recipe import BENCHMARK
from build_c.recipes.variant_choice import in_order
from build_c.scores.figures import remarks, standards
from build_c.scores.figures.arithmetic import Arithmetic
from build_c.scores.figures.calibration import add_calibration
from build_c.scores.figures.estimates import Estimate, estimate, mean_of
from build_c.scores.figures.score import INDICATIVE, MEAN_ATTACK, Line, Score
from build_c.scores.figures.sequences import add_sequence
from build_c.scores.metrics import ATTACKS, DEFAULT_METRIC
from build_c.scores.records.results import Results
from build_c.variants import CLEAN, Variant, by_corruption


def score(results: Results, reference: Results | None = None) -> Score:
    metric, origin = results.metric, results.origin
    if reference and (what := standards.without_ratios(results)):
        raise UsageError(f"{what} has no score against a reference; give `score` both files for a table of the two.")
    arithmetic = [Arithmetic(metric.side.shown, results)] if metric.side else []
    arithmetic += [Arithmetic(figure, results, reference) for figure in metric.figures]
    scored = Score(results, arithmetic, notes=list(results.notes), assumed=list(results.assumed))
    if origin.kind.has_corruptions:
        _add_corruptions(scored, reference)
    else:
        _add_test_set(scored)
    if results.steps:
        add_sequence(scored)
    _add_attacks(scored)
    add_calibration(scored)
    scored.doubts, scored.caveats = remarks.doubts(results, reference), remarks.caveats(origin)
    scored.notes += scored.caveats + remarks.on_the_files(results)
    return scored


def _add_test_set(scored: Score) -> None:
    results, shown = scored.results, scored.shown
    scored.counted, scored.reasons = [CLEAN], standards.other_conditions(results)
    for measure in results.metric.measures:
        if (values := results.of(measure.name).get(CLEAN)) is not None:
            scored.summary[measure.name] = shown.estimate(values)
    if found := shown.mean([CLEAN]):
        scored.summary |= {key: found for key in (shown.figure.mean, shown.figure.clean) if key}


def _add_attacks(scored: Score) -> None:
    measured = scored.results.of(DEFAULT_METRIC.shown.measure)
    held = [attack for attack in ATTACKS if attack in measured]
    scored.attacks = {attack.corruption: estimate(measured[attack], 100) for attack in held}
    if len(held) == len(ATTACKS):
        scored.summary[MEAN_ATTACK] = estimate(mean_of(measured[attack] for attack in held), 100)
    elif held:
        missing = [attack.corruption for attack in ATTACKS if attack not in held]
        scored.notes.append(f"There is no mean over the attacks: the results lack {some_of(missing)}.")


def _add_corruptions(scored: Score, reference: Results | None) -> None:
    results, recipe = scored.results, scored.results.recipe
    own = [each for each in scored.arithmetic if each.figure in results.metric.figures]
    held = list(in_order(recipe, (variant for variant in results.corrupted if any(variant in a.held for a in own))))
    counted = scored.counted = standards.counted_variants(results, held)

    for name, variants in by_corruption(held).items():
        chosen = [each for each in counted if each.corruption == name]
        if recipe.frames:
            chosen = [each for each in variants if each.severity == results.difficulty]
        scored.corruptions[name] = Line(
            group=standards.group_of(recipe, name),
            family=standards.family_of(recipe, name),
            figures=_figures(scored, chosen or variants),
            severities={variant.severity: _figures(scored, [variant]) for variant in variants},
            variants=chosen or variants,
            column=recipe.by_name[name].column if name in recipe.by_name else "",
        )
    for family in recipe.families:
        if members := [each for each in counted if standards.family_of(recipe, each.corruption) == family]:
            scored.families[family] = _family(scored, members)

    scored.reasons = standards.departures(results, held)
    if reference:
        scored.reference = reference.origin.model
        scored.reasons += standards.reference_departures(results, reference, counted)
        if reference.assumed:
            scored.assumed.append("reference")
    elif held and not standards.without_ratios(results):
        scored.notes.append("These results have no standard reference; to score against a model, give --reference.")
    for each in scored.arithmetic:
        _add_totals(scored, each)
    if results.assumed:
        _check_direction(scored)


def _figures(scored: Score, variants: list[Variant]) -> dict[str, Estimate]:
    found = {each.figure.name: each.mean(variants) for each in scored.arithmetic}
    found |= {each.figure.ratio: each.ratio(variants) for each in scored.arithmetic}
    return {name: value for name, value in found.items() if value}


def _family(scored: Score, members: list[Variant]) -> Line:
    line, shown = Line(figures=_figures(scored, members), variants=members), scored.shown
    for level in sorted({variant.severity for variant in members}):
        if mean := shown.mean([variant for variant in members if variant.severity == level]):
            line.severities[level] = {shown.figure.name: mean}
    return line


def _add_totals(scored: Score, sums: Arithmetic) -> None:
    figure, counted = sums.figure, scored.counted
    clean, mean = sums.mean([CLEAN]), sums.mean(counted)
    scored.summary |= {key: value for key, value in ((figure.clean, clean), (figure.mean, mean)) if key and value}
    if figure.kept and mean:
        if clean and clean.value:
            scored.summary[figure.kept] = Estimate(100 * mean.value / clean.value, None)
        else:
            why = "the clean figure is 0" if clean else f"the results lack {CLEAN}"
            scored.notes.append(f"There is no {figure.kept}: {why}.")
    if sums.reference and any(scored.corruptions[variant.corruption].group == BENCHMARK for variant in counted):
        if ratio := sums.ratio(counted):
            scored.summary[INDICATIVE + figure.mean_ratio if scored.reasons else figure.mean_ratio] = ratio
        else:
            scored.notes.append(f"There is no {figure.mean_ratio}: {sums.why_no_ratio(counted)}.")


def _check_direction(scored: Score) -> None:
    """A user's table that does better on corrupted images probably has errors headed as accuracies."""
    metric = scored.results.metric
    clean, mean = scored.summary.get(metric.shown.clean), scored.summary.get(metric.shown.mean)
    if clean and mean and (clean.value < mean.value if metric.higher_is_better else clean.value > mean.value):
        side = "below" if metric.higher_is_better else "above"
        scored.notes.append(
            f"The {metric.labels[metric.shown.clean]} is {side} the {metric.labels[metric.shown.mean]}; "
            "check the column's name and its unit."
        )
