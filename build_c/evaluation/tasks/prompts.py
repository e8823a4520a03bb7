"""The prompts that describe each class to a zero-shot model, and the `--prompts` file."""

import importlib.util
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.classes import class_numbers, english_name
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
    is_imagenet = set(classes) <= class_numbers("imagenet").keys()
    if is_imagenet:
        published_names, published_templates = _published_prompts()
        names = [published_names[class_numbers("imagenet")[name]] for name in classes]
        templates = templates or published_templates

    prompts, first_with = [], dict[tuple[str, ...], int]()
    for index in indices:
        texts = own.get(index) or templates or [DEFAULT_TEMPLATE]
        prompts.append([names[index].join(_PLACEHOLDER.split(" ".join(text.split()))) for text in texts])
        first = first_with.setdefault(tuple(prompts[-1]), index)
        if first != index and (index in own or not is_imagenet):  # the published names have two such pairs
            raise UsageError(
                f"The classes {classes[first]!r} and {classes[index]!r} both have the prompt {prompts[-1][0]!r}, so "
                "the second could never be predicted. Give each its own line in --prompts."
            )
    return prompts


def _published_prompts() -> tuple[Sequence[str], list[str]]:
    """Return the names of ImageNet's classes and the 80 templates that Radford et al. (2021) used."""
    if not importlib.util.find_spec("open_clip"):
        raise UsageError("ImageNet's published prompts need build-c's [eval] extra: pip install open-clip-torch.")
    from open_clip import IMAGENET_CLASSNAMES, OPENAI_IMAGENET_TEMPLATES

    return IMAGENET_CLASSNAMES, [template("{}") for template in OPENAI_IMAGENET_TEMPLATES]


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
