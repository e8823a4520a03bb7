"""The fixed class lists of the standard datasets."""

from functools import cache
from importlib.resources import files


@cache
def class_names(dataset: str) -> tuple[str, ...]:
    return tuple((files(__package__) / "class_lists" / f"{dataset}.txt").read_text("ascii").split())


@cache
def class_numbers(dataset: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(class_names(dataset))}
