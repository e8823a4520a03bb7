"""The prompts that describe each class to a zero-shot model, and the `--prompts` file."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.classes import english_name
from build_c.tables import read_lines

DEFAULT_TEMPLATE = "This is a photo of {}."  # the same as in transformers' pipeline
_ONLY_A_NUMBER = re.compile(r"(label|class)? ?\d+|n\d{8}", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{\w*\}")
_HEADER_OF_THREE_COLUMNS = re.compile(r"\W?(class|label|name)(.*[\t;|,]){2}", re.IGNORECASE)
_SEPARATOR = re.compile(r"[\t;|,:]")


def class_prompts(classes: Sequence[str], indices: Sequence[int], file: Path | None) -> list[list[str]]:
    """Return the prompts of the classes at `indices`: their own in `file`, or the templates with their English name."""
    names = [english_name(name).replace("_", " ") for name in classes]
    templates, own = _read_prompts(file, classes, names) if file else ([], {})
    unnamed = [classes[index] for index in indices if index not in own and _ONLY_A_NUMBER.fullmatch(names[index])]
    if unnamed:
        raise UsageError(
            f"A zero-shot model needs words for each class, and {some_of(unnamed)} have only numbers. Give --prompts "
            f"a file with a line for each, such as: {unnamed[0]},a photo of a cat. Or name the classes in a "
            "classnames.txt beside the source's images."
        )
    prompts = []
    for index in indices:
        texts = own.get(index) or templates or [DEFAULT_TEMPLATE]
        prompts.append([names[index].join(_PLACEHOLDER.split(" ".join(text.split()))) for text in texts])
    return prompts


def shared_prompts_warning(prompts: Sequence[Sequence[str]]) -> str | None:
    """Return a warning if several classes have the same prompts."""
    shared = [repr(texts[0]) for texts, count in Counter(map(tuple, prompts)).items() if count > 1]
    if not shared:
        return None
    return f"Several classes have the prompt {some_of(shared, 3)}, so only the first can win; give them --prompts."


def _read_prompts(file: Path, classes: Sequence[str], names: Sequence[str]) -> tuple[list[str], dict[int, list[str]]]:
    """Return the templates, and the prompts on lines that begin with a class and a separator."""
    indices = {name.casefold(): index for known in (names, classes) for index, name in enumerate(known)}
    templates, own = list[str](), defaultdict(list)
    for line in read_lines(file):
        prefixes = ((_unquote(line[: mark.start()]).casefold(), mark.end()) for mark in _SEPARATOR.finditer(line))
        matches = [(indices[prefix], end) for prefix, end in prefixes if prefix in indices]
        if matches:
            index, end = matches[-1]  # the longest, because a class's name may hold a comma
            own[index].append(_unquote(line[end:]))
        elif _PLACEHOLDER.search(line):
            templates.append(line)
        elif _HEADER_OF_THREE_COLUMNS.match(line):
            raise UsageError(f"{file} has the columns {line!r}; keep only the class and its prompt.")
        elif templates or own:
            raise UsageError(
                f"{file} has the line {line[:80]!r}. Write either a template, with {{}} for the class's name, or one "
                f"of the dataset's classes and its prompt, as in: {classes[0]},a photo of it."
            )
        else:
            log.info(f"Skipping {line[:80]!r} in {file} as a heading: it has no {{}} and names no class.")
    if not (templates or own):
        raise UsageError(f"{file} has no prompt. Write a template on each line, such as: {DEFAULT_TEMPLATE}")
    log.info(f"{file} has {len(templates)} template(s), and separate prompts for {len(own)} class(es).")
    return templates, own


def _unquote(text: str) -> str:
    return text.strip().strip('"').replace('""', '"').strip()
