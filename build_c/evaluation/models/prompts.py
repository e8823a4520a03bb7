"""The texts that stand for each class before a zero-shot model."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.labels.english_names import english_name
from build_c.tables import read_lines

DEFAULT_TEMPLATE = "This is a photo of {}."  # that of transformers' pipeline
_NUMBER = re.compile(r"(label|class)? ?\d+|n\d{8}", re.IGNORECASE)
_PLACE = re.compile(r"\{\w*\}")
_WIDE_HEADER = re.compile(r"\W?(class|label|name)(.*[\t;|,]){2}", re.IGNORECASE)
_SEPARATOR = re.compile(r"[\t;|,:]")


def class_prompts(classes: Sequence[str], competing: Sequence[int], file: Path | None) -> list[list[str]]:
    """For each competing class, its own prompts in `file`, or else the templates with its English name."""
    names = [english_name(each).replace("_", " ") for each in classes]
    templates, own = _read(file, classes, names) if file else ([], {})
    if nameless := [classes[index] for index in competing if index not in own and _NUMBER.fullmatch(names[index])]:
        raise UsageError(
            f"A zero-shot model needs words for each class, and {some_of(nameless)} have only numbers. Give --prompts "
            f"a file with a line for each, such as: {nameless[0]},a photo of a cat. Or name the classes in a "
            "classnames.txt beside the source's images."
        )
    return [
        [
            names[index].join(_PLACE.split(" ".join(text.split())))
            for text in own.get(index) or templates or [DEFAULT_TEMPLATE]
        ]
        for index in competing
    ]


def doubts_about(prompts: Sequence[Sequence[str]]) -> list[str]:
    shared = [repr(texts[0]) for texts, count in Counter(map(tuple, prompts)).items() if count > 1]
    if not shared:
        return []
    return [f"Several classes have the prompt {some_of(shared, 3)}, so only the first can win; give them --prompts."]


def _read(file: Path, classes: Sequence[str], names: Sequence[str]) -> tuple[list[str], dict[int, list[str]]]:
    """The templates, and the classes' own prompts: the lines that begin with a class and a separator."""
    indices = {name.casefold(): index for known in (names, classes) for index, name in enumerate(known)}
    templates, own = list[str](), defaultdict(list)
    for line in read_lines(file):
        heads = ((_unquoted(line[: mark.start()]).casefold(), mark.end()) for mark in _SEPARATOR.finditer(line))
        if found := [(indices[head], end) for head, end in heads if head in indices]:
            index, end = found[-1]  # a class's name may hold a comma
            own[index].append(_unquoted(line[end:]))
        elif _PLACE.search(line):
            templates.append(line)
        elif _WIDE_HEADER.match(line):
            raise UsageError(f"{file} has the columns {line!r}; keep only the class and its prompt.")
        elif templates or own:
            raise UsageError(
                f"{file} has the line {line[:80]!r}, which is neither a template, with {{}} for the class's name, nor "
                f"one of the dataset's classes with its own prompt, as in: {classes[0]},a photo of it."
            )
        else:
            log.info(f"Taking {line[:80]!r} in {file} for a heading, as it has no {{}} and names no class.")
    if not (templates or own):
        raise UsageError(f"{file} has no prompt. Write a template on each line, such as: {DEFAULT_TEMPLATE}")
    log.info(f"{file} has {len(templates)} template(s), and prompts of their own for {len(own)} class(es).")
    return templates, own


def _unquoted(text: str) -> str:
    return text.strip().strip('"').replace('""', '"').strip()
