"""Comparing the names that a model gives its outputs with a dataset's classes."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from build_c.errors import UsageError, some_of
from build_c.evaluation.models.model import Model
from build_c.sources.labels.english_names import synonyms

_PLACEHOLDER = re.compile(r"(label|class)?[ _]?\d+", re.IGNORECASE)
_WORDNET_ID = re.compile(r"n\d{8}")
_CHANCE_NAMESAKES = 0.02  # among 1,000 short names, a few fit another class by chance


def check_class_order(model: Model, outputs: Sequence[str], classes: Sequence[str], dataset: str) -> list[str]:
    """Refuse a classifier whose `outputs`, one for each of `classes`, are named as other classes. Gives the doubts."""
    theirs, ours = _with_words(outputs), _with_words(classes)
    says_nothing = all(map(_is_placeholder, outputs)) and set(outputs) != set(classes)
    if len(theirs) != len(ours) or says_nothing:
        return []
    places = _places(dict(enumerate(theirs)))
    found = [{index for word in _words(name) for index in places.get(word, ())} for name in ours]
    unlike = [index for index, fitting in enumerate(found) if index not in fitting]
    moved = [index for index in unlike if found[index]]
    advice = "Correct its class names, or wrap it in a torch.nn.Module that gives the dataset's classes in order."
    if len(moved) > _CHANCE_NAMESAKES * len(ours):
        raise UsageError(
            f"{model.name} has its classes in another order than {dataset}: {classes[moved[0]]!r} is class "
            f"{moved[0]} of the dataset and class {min(found[moved[0]])} of the model. {advice}"
        )
    if not unlike:
        return []
    pairs = some_of([f"{outputs[index]!r} for {classes[index]!r}" for index in unlike], 3)
    comparable = not (model.loosely_named or all(map(_is_placeholder, ours)) or all(map(_WORDNET_ID.fullmatch, ours)))
    if len(unlike) == len(ours) and comparable:
        raise UsageError(f"{model.name} names none of the classes of {dataset}: it has {pairs}. {advice}")
    return [f"{model.name} has {pairs}. Its classes are taken to be the dataset's, in order."]


def category_ids(
    model: Model, categories: Mapping[int, str], passed_over: Collection[int] = ()
) -> tuple[dict[int, int], list[str]]:
    """The category that each of a detector's labels stands for, and the doubts. No name finds those `passed_over`."""
    names, doubts = {int(label): str(name) for label, name in model.class_names.items()}, []
    if not names:
        return {number: number for number in categories}, []
    named = {number: name for number, name in categories.items() if number not in passed_over}
    numberings = [
        dict(zip(sorted(names), sorted(numbers), strict=True))
        for numbers in (categories, named)
        if len(numbers) == len(names)
    ]
    by_id = {label: label for label in names if label in categories}
    if all(map(_is_placeholder, names.values())):
        found = numberings[0] if numberings else by_id
        taken_as = "positions" if numberings else "ids"
        doubts.append(f"{model.name} names no classes; its labels are taken as the categories' {taken_as}.")
    else:
        places = _places(named)
        fitting = {label: places[word] for label, name in names.items() for word in _words(name) if word in places}
        found = {label: min(numbers) for label, numbers in fitting.items()}
        # A few names may be spelt otherwise, such as "motorbike", where the numbering is plainly the same.
        for numbering in (*numberings, by_id):
            if 2 * len(fitting) > len(numbering) and all(numbering.get(label) in fitting[label] for label in fitting):
                found = numbering
                break
    if not found:
        raise UsageError(f"{model.name} detects none of the dataset's {some_of(list(categories.values()))}.")
    if lacking := [name for number, name in named.items() if number not in found.values()]:
        doubts.append(f"{model.name} has no class for {some_of(lacking)}, whose objects count as missed.")
    return found, doubts


def namesakes(categories: Mapping[int, str]) -> list[set[int]]:
    """The groups of categories that a name cannot tell apart."""
    return [numbers for numbers in _places(categories).values() if len(numbers) > 1]


def _is_placeholder(name: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(name))


def _words(name: str) -> list[str]:
    """Each of a class's comma-separated names, apart from case and punctuation."""
    return [word for part in name.casefold().split(",") if (word := re.sub(r"[\W_]", "", part))]


def _places(names: Mapping[int, str]) -> dict[str, set[int]]:
    places = defaultdict(set)
    for index, name in names.items():
        for word in _words(name):
            places[word].add(index)
    return places


def _with_words(names: Sequence[str]) -> list[str]:
    return [", ".join([name, *synonyms(name)]) for name in names]
