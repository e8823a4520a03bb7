"""Comparing the names that a model gives its outputs with a dataset's classes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from build_c.console import say
from build_c.errors import UsageError, some_of
from build_c.evaluation.models.model import Model

_PLACEHOLDER = re.compile(r"(label|class)?[ _]?\d+", re.IGNORECASE)
_WORDNET_ID = re.compile(r"n\d{8}")
_CHANCE_NAMESAKES = 0.02  # among 1,000 short names, a few fit another class by chance


def check_class_order(model: Model, classes: Sequence[str], dataset: str) -> None:
    """Refuse a classifier whose outputs, one for each of `classes`, are named as other classes."""
    theirs = [str(name) for _, name in sorted(model.class_names.items())]
    if len(theirs) != len(classes) or _are_placeholders(theirs):
        return
    ours = _with_words(classes)
    places = _places(dict(enumerate(_with_words(theirs))))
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
        return
    pairs = some_of([f"{theirs[index]!r} for {classes[index]!r}" for index in unlike], 3)
    comparable = not (model.loosely_named or _are_placeholders(classes) or all(map(_WORDNET_ID.fullmatch, ours)))
    if len(unlike) == len(ours) and comparable:
        raise UsageError(f"{model.name} names none of the classes of {dataset}: it has {pairs}. {advice}")
    say(f"Warning: {model.name} has {pairs}. Its classes are taken to be the dataset's, in order.")


def category_ids(model: Model, categories: Mapping[int, str]) -> dict[int, int]:
    """The category that each of a detector's labels stands for."""
    names = {int(label): str(name) for label, name in model.class_names.items()}
    by_position = dict(zip(sorted(names), sorted(categories), strict=False)) if len(names) == len(categories) else {}
    by_id = {label: label for label in names if label in categories}
    if _are_placeholders(list(names.values())):
        say(f"Warning: {model.name} names no classes; its labels are taken as the categories' "
            f"{'positions' if by_position else 'ids'}.")  # fmt: skip
        found = by_position or by_id
    else:
        places = _places(categories)
        found = {label: min(places[word]) for label, name in names.items() for word in _words(name) if word in places}
        # A few names may be spelt otherwise, such as "motorbike", where the numbering is plainly the same.
        for numbering in (by_position, by_id):
            if 2 * len(found) > len(numbering) and found.items() <= numbering.items():
                found = numbering
                break
    if not found:
        raise UsageError(f"{model.name} detects none of the dataset's {some_of(list(categories.values()))}.")
    if lacking := [name for number, name in categories.items() if number not in found.values()]:
        say(f"Warning: {model.name} has no class for {some_of(lacking)}, whose objects count as missed.")
    return found


def _are_placeholders(names: Sequence[str]) -> bool:
    return all(map(_PLACEHOLDER.fullmatch, names))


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
    """ImageNet's WordNet ids with their words, which timm ships."""
    if all(map(_WORDNET_ID.fullmatch, names)):
        with suppress(ImportError, KeyError):
            from timm.data import ImageNetInfo

            info = ImageNetInfo()
            return [f"{name}, {info.label_name_to_description(name)}" for name in names]
    return list(names)
