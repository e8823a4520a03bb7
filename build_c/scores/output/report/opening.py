"""The answer that the report opens with: the figure that a paper quotes, and who is best in it."""

from build_c.errors import some_of
from build_c.scores.figures.score import Total
from build_c.scores.figures.standards import benchmark_title
from build_c.scores.output import wording
from build_c.scores.output.charts.of_scores import looks_of
from build_c.scores.output.charts.panels import Bar, Bars, ticks_over
from build_c.scores.output.sequences import sequences
from build_c.scores.output.tables.of_scores import WITHOUT_PROTOCOL
from build_c.scores.output.wording import Scores


def subject(scores: Scores) -> str:
    """The benchmark's name is kept for results that are that benchmark."""
    subjects = []
    for score in scores.values():
        benchmark = "" if score.reasons else benchmark_title(score.results.origin)
        subjects.append(benchmark or score.results.origin.dataset)
    sizes = {score.results.samples for score in scores.values()}
    words = [", ".join(dict.fromkeys(filter(None, subjects))), wording.counted(len(scores), "model")]
    if len(sizes) == 1 and (samples := sizes.pop()):
        words.append(wording.counted(samples, "sample"))
    return " · ".join(filter(None, words))


def _headlines(scores: Scores) -> dict[str, Total]:
    """Each model's total of the best kind that they all have."""
    totals = {name: {total.key: total for total in score.totals} for name, score in scores.items()}
    first = next(iter(scores.values()))
    keys = [first.headline.key] if first.headline else []
    for key in (*keys, first.results.metric.shown.mean, *(total.key for total in first.totals)):
        if all(key in held for held in totals.values()):
            return {name: held[key] for name, held in totals.items()}
    return {}


def _groups(scores: Scores) -> dict[str, list[str]]:
    """The models of each sequence, and then those of none."""
    groups = {sequence.title: list(sequence.scores) for sequence in sequences(scores)}
    if rest := [name for name, score in scores.items() if not score.steps]:
        groups[WITHOUT_PROTOCOL if groups else ""] = rest
    return groups


def answer(scores: Scores, are_alike: bool) -> str:
    """Only models that were measured alike are ranked."""
    totals, groups = _headlines(scores), _groups(scores)
    if not totals:
        return f"Scores of {', '.join(scores)}"
    name, total = next(iter(totals.items()))
    if len(scores) == 1:
        return f"The {total.label} of {name} is {wording.value_text(total.estimate)}{_reservation(scores, [name])}"
    if not are_alike or any(len(names) < 2 for names in groups.values()):
        return f"These results were not all measured alike, so their {total.label} is not ranked"
    best, best_is = (max, "highest") if total.higher_is_better else (min, "lowest")
    clauses = []
    for title, names in groups.items():
        leader = best(names, key=lambda name: totals[name].estimate.value)
        where = f" ({title})" if len(groups) > 1 else ""
        value = wording.value_text(totals[leader].estimate)
        tied = [name for name in names if wording.value_text(totals[name].estimate) == value]
        who = f"{leader} has" if len(tied) == 1 else f"{some_of(tied)} share"
        reservation = _reservation({name: scores[name] for name in names}, tied, total.key)
        clauses.append(f"{who} the {best_is} {total.label}{where}, {value}{reservation}")
    return "; ".join(clauses)


def _reservation(rivals: Scores, leaders: list[str], key: str = "") -> str:
    if any(rivals[name].doubts for name in leaders):
        return ", but that figure is in doubt"
    for name, score in rivals.items():
        pairing = score.against_first
        found = pairing.totals.get(key) if pairing and leaders in ([name], [pairing.first]) else None
        if found and found.interval and found.could_be_zero:
            return ", but its lead could be chance"
    return ""


def headline_bars(scores: Scores) -> list[Bars]:
    totals, looks = _headlines(scores), looks_of(scores)
    if not totals:
        return []
    total = next(iter(totals.values()))
    legend = f"{total.label} (%), {'higher' if total.higher_is_better else 'lower'} is better"
    top = ticks_over(each.estimate for each in totals.values())[-1]
    return [
        Bars(
            f"{title}: {legend}" if title else legend,
            [Bar(wording.marked(name, scores[name]), looks[name], totals[name].estimate) for name in names],
            top,
        )
        for title, names in _groups(scores).items()
    ]
