"""Checks that a model numbers its classes as the dataset does: by their names, and by the predictions."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from build_c.errors import UsageError, some_of
from build_c.evaluation.models.model import Model
from build_c.evaluation.tasks.task import Task
from build_c.sources.classes import synonyms

Pair = tuple[int, int]  # a true class, and the class that was predicted for it in one image

_PLACEHOLDER = re.compile(r"(label|class)?[ _]?\d+", re.IGNORECASE)
_WORDNET_ID = re.compile(r"n\d{8}")
_CHANCE_MATCHES = 0.02  # among 1,000 short names, a few match another class by chance

_MIN_GAIN = 0.05
_UNTRAINED_GAIN = 10  # random weights also group similar images: renumbered, they get up to half of MNIST right
# The limit for a learnt numbering is lower, because the two halves of the pairs are not independent.
_MAX_P_LIKELY_FIX, _MAX_P_LEARNT = 5e-5, 1e-5


def check_class_order(task: Task, outputs: Sequence[str], classes: Sequence[str]) -> None:
    """Compare the names of a classifier's outputs with the dataset's classes.

    The check fails if they show another order. Names that are only different may be synonyms, and get a warning.
    """
    model, dataset = task.model, task.info.name
    has_no_names = all(map(_is_placeholder, outputs)) and set(outputs) != set(classes)
    if len(outputs) != len(classes) or has_no_names:
        return
    theirs, ours = _with_synonyms(outputs), _with_synonyms(classes)
    outputs_by_word = _numbers_by_word(dict(enumerate(theirs)))
    matching = [{output for word in _words(name) for output in outputs_by_word.get(word, ())} for name in ours]
    different = [index for index, found in enumerate(matching) if index not in found]
    moved = [index for index in different if matching[index]]
    advice = "Correct its class names, or wrap it in a torch.nn.Module that gives the dataset's classes in order."
    examples = some_of([f"{outputs[index]!r} for {classes[index]!r}" for index in different], 3)
    dataset_has_words = not (all(map(_is_placeholder, ours)) or all(map(_WORDNET_ID.fullmatch, ours)))
    if len(moved) > _CHANCE_MATCHES * len(ours):
        task.fail_check(
            "class names",
            f"{model.name} has its classes in another order than {dataset}: {classes[moved[0]]!r} is class "
            f"{moved[0]} of the dataset and class {min(matching[moved[0]])} of the model. {advice}",
        )
    elif len(different) == len(ours) and dataset_has_words and model.strict_class_names:
        problem = f"{model.name} names none of the classes of {dataset}: it has {examples}."
        task.fail_check("class names", f"{problem} {advice}")
    elif different:
        task.warnings["class names"] = f"{model.name} has {examples}. They are taken as the same classes."


def match_categories(
    model: Model, categories: Mapping[int, str], skipped: Collection[int] = ()
) -> tuple[dict[int, int], list[str]]:
    """Return the category id for each label of a detector, and any warnings. No name matches a `skipped` id."""
    names = {int(label): str(name) for label, name in model.class_names.items()}
    if not names:
        return {number: number for number in categories}, []
    usable = {number: name for number, name in categories.items() if number not in skipped}
    by_position = [
        dict(zip(sorted(names), sorted(ids), strict=True)) for ids in (categories, usable) if len(ids) == len(names)
    ]
    by_id = {label: label for label in names if label in categories}
    warnings = []
    if all(map(_is_placeholder, names.values())):
        found, meaning = (by_position[0], "positions") if by_position else (by_id, "ids")
        warnings.append(f"{model.name} has no class names, so its labels are read as the categories' {meaning}.")
    else:
        ids_by_word = _numbers_by_word(usable)
        by_name = {
            label: ids_by_word[word] for label, name in names.items() for word in _words(name) if word in ids_by_word
        }
        found = {label: min(ids) for label, ids in by_name.items()}
        # If most names match and all of those fit one numbering, it also holds for the rest, such as "motorbike".
        for numbering in (*by_position, by_id):
            if 2 * len(by_name) > len(numbering) and all(numbering.get(label) in ids for label, ids in by_name.items()):
                found = numbering
                break
    if not found:
        raise UsageError(f"{model.name} detects none of the dataset's {some_of(list(categories.values()))}.")
    missing = [name for number, name in usable.items() if number not in found.values()]
    if missing:
        warnings.append(f"{model.name} has no class for {some_of(missing)}, so those objects count as missed.")
    return found, warnings


def same_name_groups(categories: Mapping[int, str]) -> list[set[int]]:
    """Return the groups of category ids that share a name."""
    return [ids for ids in _numbers_by_word(categories).values() if len(ids) > 1]


def numbering_problem(pairs: Sequence[Pair], advice: str, likely_fix: Sequence[Pair] = ()) -> str | None:
    """Return a message if another one-to-one numbering agrees with the labels far better than ours and than chance.

    That numbering is learnt on each half of the pairs and tested on the other half. `likely_fix` has the pairs as they
    would be without the most common mistake. It needs no learning, so that mistake shows on fewer images.
    """
    if len(pairs) < 2:
        return None
    ordered = sorted(pairs, key=lambda pair: pair[0])  # so that each half has every class
    first, second = ordered[::2], ordered[1::2]
    learnt = [*_renumber(first, training=second), *_renumber(second, training=first)]
    ours = _agreement(pairs)
    for other, max_p in ((likely_fix, _MAX_P_LIKELY_FIX), (learnt, _MAX_P_LEARNT)):
        if other and _is_far_better(other, ours, max_p):
            moved = [f"{theirs} were {true}" for theirs, true in _best_numbering(pairs).items() if theirs != true]
            return (
                f"The model seems to number its classes differently. Its predictions agree with {ours:.0%} of the "
                f"labels, but would agree with {_agreement(other):.0%} if its class {some_of(moved, 3)}. {advice}"
            )
    return None


def _is_far_better(pairs: Sequence[Pair], ours: float, max_p: float) -> bool:
    """Return whether the pairs agree significantly, and far more than `ours` and than an untrained model."""
    agreement, chance = _agreement(pairs), _chance_agreement(pairs)
    baseline = max(ours, chance)
    far_more, half_the_errors = max(2 * ours, _UNTRAINED_GAIN * chance), (1 + baseline) / 2
    if agreement < max(baseline + _MIN_GAIN, min(far_more, half_the_errors)):
        return False
    from scipy.special import bdtrc  # the upper tail of the binomial distribution

    return bool(bdtrc(round(agreement * len(pairs)) - 1, len(pairs), baseline) <= max_p)


def _renumber(pairs: Sequence[Pair], training: Sequence[Pair]) -> list[Pair]:
    """Apply the numbering that fits `training`. A class that was never predicted there gets the most common shift."""
    numbering = _best_numbering(training)
    shift, _ = Counter(true - predicted for true, predicted in training).most_common(1)[0]
    return [(true, numbering.get(predicted, predicted + shift)) for true, predicted in pairs]


def _best_numbering(pairs: Sequence[Pair]) -> dict[int, int]:
    """Return a true class for each predicted class. The most common pairs are matched first."""
    numbering, taken = {}, set()
    for (true, predicted), _ in Counter(pairs).most_common():
        if predicted not in numbering and true not in taken:
            numbering[predicted] = true
            taken.add(true)
    return numbering


def _agreement(pairs: Sequence[Pair]) -> float:
    return sum(true == predicted for true, predicted in pairs) / len(pairs)


def _chance_agreement(pairs: Sequence[Pair]) -> float:
    """Return the expected agreement if the predictions were shuffled."""
    true, predicted = map(Counter, zip(*pairs, strict=True))
    return sum(count * predicted[label] for label, count in true.items()) / len(pairs) ** 2


def _is_placeholder(name: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(name))


def _words(name: str) -> list[str]:
    """Split a class's name at its commas, and drop case and punctuation."""
    words = (re.sub(r"[\W_]", "", part) for part in name.casefold().split(","))
    return [word for word in words if word]


def _numbers_by_word(names: Mapping[int, str]) -> dict[str, set[int]]:
    numbers = defaultdict(set)
    for number, name in names.items():
        for word in _words(name):
            numbers[word].add(number)
    return numbers


def _with_synonyms(names: Sequence[str]) -> list[str]:
    return [", ".join([name, *synonyms(name)]) for name in names]
