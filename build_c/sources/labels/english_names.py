"""WordNet's words for ImageNet's 1,000 classes. No two classes have the same first word."""

from functools import cache
from importlib import resources


def english_name(name: str) -> str:
    """The first word for a WordNet id, such as tench for n01440764. Any other name stays as it is."""
    return next(iter(synonyms(name)), name)


def synonyms(name: str) -> list[str]:
    return _words().get(name, [])


@cache
def _words() -> dict[str, list[str]]:
    lines = (resources.files(__package__) / "class_lists" / "imagenet-words.tsv").read_text("utf-8").splitlines()
    return {name: words.split(", ") for name, words in (line.split("\t") for line in lines)}
