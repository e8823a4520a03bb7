"""Variants (a corruption at a severity), composite names, and the options that choose among them."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

from build_c.corruptions.catalogue import FAMILIES, SEQUENCE_RECIPE, SEVERITIES, entries
from build_c.errors import UsageError, some_of, unknown_name

Names = str | Iterable[str] | None
Severities = str | int | Iterable[int] | None

MAX_PARTS = 8  # keeps a composite's folder name within every file system's limit
_SEPARATOR = r"[,;\s]+"


class Variant(NamedTuple):
    corruption: str
    severity: int

    def __str__(self) -> str:
        return f"{self.corruption}/{self.severity}"


CLEAN = Variant("clean", 0)


def stored_name(name: str) -> str:
    """A name as folders and configs spell it: `Fog:2+motion-blur` is `fog-2+motion_blur`.

    Neither Windows nor `datasets` allows a colon.
    """
    name = re.sub(r"-(?=[a-z])", "_", name.strip().lower()).replace(":", "-")
    return "clean" if name == "identity" else name


def steps(recipe: str, variant: Variant) -> tuple[Variant, ...]:
    """The single corruptions that make up a variant, in order, checked against the recipe."""
    name = stored_name(variant.corruption)
    if name == "clean":
        return ()
    parts = _parts(recipe, name)
    if len(parts) > 1:
        _check_severity(name, variant.severity, SEVERITIES)
    found = []
    for part, fixed in parts:
        offered = entries(recipe)[part].severities
        follows = variant.severity if len(offered) > 1 or len(parts) == 1 else 1
        found.append(Variant(part, fixed or follows))
        _check_severity(part, found[-1].severity, offered)
    return tuple(found)


def choose(recipe: str, corruptions: Names, severities: Severities) -> tuple[Variant, ...]:
    """The variants that `--corruptions` and `--severities` ask a build for, `clean` first.

    A corruption with a single level is built at that level, whatever the severities.
    """
    wanted = parse_severities(severities)
    default = ["benchmark" if recipe == "mnist" else "all"]
    chosen = {CLEAN}
    for word in _words(corruptions) or default:
        for name in _expand(recipe, word):
            chosen.update(_variants_of(recipe, name, wanted))
    return in_order(recipe, chosen)


def choose_among(
    recipe: str | None, held: Sequence[Variant], corruptions: Names, severities: Severities
) -> tuple[Variant, ...]:
    """The variants of an existing dataset that the same two options select, `clean` first."""
    wanted = parse_severities(severities)
    names = list(dict.fromkeys(variant.corruption for variant in held))
    chosen: list[Variant] = []
    for word in _words(corruptions) or ["all"]:
        group = names if word == "all" else _group(recipe, word) or [word]
        matches = [variant for variant in held if word in (variant.corruption, _fixed_name(variant))]
        matches = matches or [variant for variant in held if variant.corruption in group]
        if not matches:
            raise unknown_name("corruption in this dataset,", word, names)
        chosen += matches
    chosen = [variant for variant in chosen if variant != CLEAN]
    if wanted and chosen:
        offered = sorted({variant.severity for variant in chosen})
        chosen = [variant for variant in chosen if variant.severity in wanted]
        if not chosen:
            raise UsageError(f"This dataset holds those corruptions only at severity {_listed(offered)}.")
    return tuple(variant for variant in held if variant == CLEAN or variant in chosen)


def in_order(recipe: str | None, variants: Iterable[Variant]) -> tuple[Variant, ...]:
    """One fixed order, so that a dataset does not depend on how its variants were asked for."""
    rank = {name: index for index, name in enumerate(["clean", *(entries(recipe) if recipe else ())])}
    return tuple(sorted(set(variants), key=lambda variant: (rank.get(variant.corruption, len(rank)), variant)))


def parse_severities(severities: Severities) -> tuple[int, ...]:
    """Read `1-5`, `1,3,5` or numbers; None gives an empty tuple."""
    if severities is None:
        return ()
    text = str(severities) if isinstance(severities, str | int) else ",".join(map(str, severities))
    found: set[int] = set()
    for piece in re.split(_SEPARATOR, re.sub(r"\s*(-|–|\.\.)\s*", "-", text).strip(" ,;")):
        match = re.fullmatch(r"([1-5])(?:-([1-5]))?", "1-5" if piece.lower() == "all" else piece)
        if not match or match[1] > (match[2] or match[1]):
            raise UsageError(f"Severities run from 1 to 5, written like 3, 1-5 or 1,3,5; got {text!r}.")
        found.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(found))


def by_corruption(variants: Iterable[Variant]) -> dict[str, list[Variant]]:
    grouped: dict[str, list[Variant]] = {}
    for variant in variants:
        grouped.setdefault(variant.corruption, []).append(variant)
    return grouped


def checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise UsageError(f"The seed must be a whole number from 0 to 2**63 - 1; got {seed!r}.")
    return int(seed)


def _words(corruptions: Names) -> list[str]:
    if corruptions is None:
        return []
    text = corruptions if isinstance(corruptions, str) else ",".join(corruptions)
    joined = re.sub(r"\s*([+:])\s*", r"\1", text)
    words = [stored_name(word) for word in re.split(_SEPARATOR, joined) if word]
    if not words:
        raise UsageError("No corruption is named; give names, a family, benchmark, extra or all.")
    return words


def _group(recipe: str | None, word: str) -> list[str]:
    return [
        name
        for name, entry in (entries(recipe) if recipe else {}).items()
        if word in (entry.group, entry.family) or (word == "all" and entry.group != "on request")
    ]


def _expand(recipe: str, word: str) -> list[str]:
    return [] if word == "clean" else _group(recipe, word) or [word]


def _fixed_name(variant: Variant) -> str:
    return f"{variant.corruption}-{variant.severity}"


def _parts(recipe: str, name: str) -> list[tuple[str, int | None]]:
    """Each part of a stored name with its fixed severity, if it has one."""
    pieces = name.split("+")
    if len(pieces) > MAX_PARTS:
        raise UsageError(f"A composite has at most {MAX_PARTS} parts; {name!r} has {len(pieces)}.")
    if len(pieces) > 1 and recipe == SEQUENCE_RECIPE:
        raise UsageError(f"ImageNet-P's sequences cannot be combined, as in {name!r}.")
    parts: list[tuple[str, int | None]] = []
    for piece in pieces:
        part, separator, fixed = piece.partition("-")
        if part not in entries(recipe):
            groups = (*FAMILIES, "benchmark", "extra", "all") if len(pieces) == 1 else ()
            raise unknown_name("corruption", part, (*entries(recipe), *groups))
        offered = entries(recipe)[part].severities
        if separator and fixed not in map(str, offered):
            raise _no_such_severity(part, fixed, offered)
        parts.append((part, int(fixed) if separator else None))
    return parts


def _variants_of(recipe: str, name: str, wanted: tuple[int, ...]) -> list[Variant]:
    parts = _parts(recipe, name)
    if len(parts) == 1:
        name, fixed = parts[0]
        if fixed:
            return [Variant(name, fixed)]
    varying = [entries(recipe)[part] for part, fixed in parts if not fixed]
    varying = [entry for entry in varying if len(entry.severities) > 1]
    if not varying:
        return [Variant(name, 1)]
    offered = varying[0].severities
    if not wanted:
        wanted = varying[0].default_severities if len(varying) == 1 else offered
    if not set(wanted) & set(offered):
        raise _no_such_severity(name, wanted[0], offered)
    return [Variant(name, severity) for severity in wanted if severity in offered]


def _check_severity(name: str, severity: int, offered: tuple[int, ...]) -> None:
    if severity not in offered:
        raise _no_such_severity(name, severity, offered)


def _no_such_severity(name: str, severity: object, offered: tuple[int, ...]) -> UsageError:
    return UsageError(f"{name} has no severity {severity!r}; it has {_listed(offered)}.")


def _listed(severities: Iterable[int]) -> str:
    return some_of([str(severity) for severity in severities])
