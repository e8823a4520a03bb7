"""The class lists of the standard datasets, and the English names of ImageNet's classes."""

from functools import cache
from importlib.resources import files


def read_list(file_name: str) -> str:
    """Read one of the lists that come with build-c."""
    return (files(__package__) / "lists" / file_name).read_text("utf-8")


@cache
def class_names(dataset: str) -> tuple[str, ...]:
    """Return the classes of a dataset such as `cifar10`, in label order. ImageNet's are WordNet ids."""
    return tuple(read_list(f"{dataset}.txt").split())


@cache
def class_numbers(dataset: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(class_names(dataset))}


def english_name(name: str) -> str:
    """Return the first word for a WordNet id, such as tench for n01440764. Any other name stays as it is."""
    return next(iter(synonyms(name)), name)


def synonyms(name: str) -> list[str]:
    """Return WordNet's words for an ImageNet class. No two classes have the same first word."""
    return _imagenet_words().get(name, [])


@cache
def _imagenet_words() -> dict[str, list[str]]:
    rows = (line.split("\t") for line in read_list("imagenet-words.tsv").splitlines())
    return {name: words.split(", ") for name, words in rows}
