"""Composite names, and the options that choose among a recipe's or a dataset's variants."""

from collections.abc import Iterable, Sequence

from build_c.errors import UsageError, some_of, unknown_name
from build_c.recipes.catalogue import RECIPES
from build_c.recipes.recipe import ON_REQUEST, Corruption, Recipe
from build_c.variants import CLEAN, SEVERITIES, Names, Severities, Variant, parse_names, parse_severities, stored_name

MAX_PARTS = 8  # keeps a composite's folder name within every file system's limit
MAX_NAME = 200  # the same, where plugins have long names


def steps(recipe: Recipe, variant: Variant) -> tuple[Variant, ...]:
    """The single corruptions that make up a variant, in order, checked against the recipe."""
    name = stored_name(variant.corruption)
    if name == "clean":
        return ()
    parts = _parts(recipe, name)
    if len(parts) > 1:
        _check_severity(name, variant.severity, recipe.severities)
    found = []
    for part, fixed in parts:
        offered = recipe.by_name[part].severities
        follows = variant.severity if len(offered) > 1 or len(parts) == 1 else 1
        found.append(Variant(part, fixed or follows))
        _check_severity(part, found[-1].severity, offered)
    return tuple(found)


def corruptions_in(recipe: Recipe, variants: Iterable[Variant]) -> list[Corruption]:
    """The declarations that some variants draw on, each once."""
    names = dict.fromkeys(step.corruption for variant in variants for step in steps(recipe, variant))
    return [recipe.by_name[name] for name in names]


def choose(recipe: Recipe, corruptions: Names, severities: Severities) -> tuple[Variant, ...]:
    """The variants that `--corruptions` and `--severities` ask a build for, `clean` first.

    A corruption with a single level is built at that level, whatever the severities.
    """
    wanted = parse_severities(severities, max(recipe.severities))
    chosen = {CLEAN}
    for word in parse_names(corruptions) or [recipe.default]:
        for name in _expand(recipe, word):
            chosen.update(_variants_of(recipe, name, wanted))
    return in_order(recipe, chosen)


def choose_among(
    recipe: Recipe | None, held: Sequence[Variant], corruptions: Names, severities: Severities
) -> tuple[Variant, ...]:
    """The variants of an existing dataset that the same two options select. Groups need its `recipe`."""
    wanted = parse_severities(severities, max(*SEVERITIES, *(variant.severity for variant in held)))
    names = list(dict.fromkeys(variant.corruption for variant in held))
    chosen: list[Variant] = []
    for word in parse_names(corruptions) or ["all"]:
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


def in_order(recipe: Recipe | None, variants: Iterable[Variant]) -> tuple[Variant, ...]:
    """One fixed order, so that a dataset does not depend on how its variants were asked for."""
    rank = {name: index for index, name in enumerate(["clean", *(recipe.by_name if recipe else ())])}
    return tuple(sorted(set(variants), key=lambda variant: (rank.get(variant.corruption, len(rank)), variant)))


def _group(recipe: Recipe | None, word: str) -> list[str]:
    return [
        name
        for name, entry in (recipe.by_name if recipe else {}).items()
        if word in (entry.group, entry.family) or (word == "all" and entry.group != ON_REQUEST)
    ]


def _groups(recipe: Recipe) -> list[str]:
    return [*dict.fromkeys(each.group for each in recipe.corruptions if each.group != ON_REQUEST), "all"]


def _expand(recipe: Recipe, word: str) -> list[str]:
    return [] if word == "clean" else _group(recipe, word) or [word]


def _fixed_name(variant: Variant) -> str:
    return f"{variant.corruption}-{variant.severity}"


def _parts(recipe: Recipe, name: str) -> list[tuple[str, int | None]]:
    """Each part of a stored name with its fixed severity, if it has one."""
    pieces = name.split("+")
    if len(pieces) > MAX_PARTS:
        raise UsageError(f"A composite has at most {MAX_PARTS} parts; {name!r} has {len(pieces)}.")
    if len(name) > MAX_NAME:
        raise UsageError(f"A composite's name has at most {MAX_NAME} characters; {name[:40]!r}... has {len(name):,}.")
    if len(pieces) > 1 and recipe.frames:
        raise UsageError(f"Sequences cannot be combined, as in {name!r}.")
    parts: list[tuple[str, int | None]] = []
    for piece in pieces:
        part, separator, fixed = piece.partition("-")
        if part not in recipe.by_name:
            if others := [each.name for each in RECIPES if part in each.by_name]:
                raise UsageError(
                    f"Unknown corruption {part!r} in the recipe {recipe.name}; it belongs to {some_of(others, 10)}."
                )
            groups = (*recipe.families, *_groups(recipe)) if len(pieces) == 1 else ()
            raise unknown_name("corruption", part, (*recipe.by_name, *groups))
        offered = recipe.by_name[part].severities
        if separator and fixed not in map(str, offered):
            raise _no_such_severity(part, fixed, offered)
        parts.append((part, int(fixed) if separator else None))
    return parts


def _variants_of(recipe: Recipe, name: str, wanted: tuple[int, ...]) -> list[Variant]:
    parts = _parts(recipe, name)
    if len(parts) == 1:
        name, fixed = parts[0]
        if fixed:
            return [Variant(name, fixed)]
    varying = [recipe.by_name[part] for part, fixed in parts if not fixed]
    varying = [entry for entry in varying if len(entry.severities) > 1]
    if not varying:
        return [Variant(name, 1)]
    offered = min((entry.severities for entry in varying), key=len)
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
    return some_of([str(severity) for severity in severities], 10)
