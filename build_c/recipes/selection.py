"""Selecting variants with `--corruptions` and `--severities`, and reading the names of composites.

A composite applies several corruptions in order. In the stored name `fog-2+motion_blur`, `fog` has the fixed
severity 2, and `motion_blur` follows the severity of the variant.
"""

from collections.abc import Iterable, Sequence

from build_c.errors import UsageError, some_of, unknown_name
from build_c.recipes.recipe import ON_REQUEST, Corruption, Recipe
from build_c.recipes.registry import RECIPES
from build_c.variants import (
    CLEAN,
    SEVERITIES,
    Levels,
    Names,
    Severities,
    Step,
    Variant,
    by_corruption,
    parse_levels,
    parse_names,
    parse_severities,
    stored_name,
)

# A composite's name is a folder name, so it must fit every file system.
MAX_PARTS = 8
MAX_NAME_LENGTH = 200


def select_variants(recipe: Recipe, corruptions: Names, severities: Severities) -> tuple[Variant, ...]:
    """Return the variants of a recipe that a build should make, with `clean` first.

    A corruption that has only one severity is always built at that severity.
    """
    wanted = parse_severities(severities, max(recipe.severities))
    selected = {CLEAN}
    for word in parse_names(corruptions) or [recipe.default]:
        if word != "clean":
            for name in _group_members(recipe, word) or [word]:
                selected.update(_variants_of(recipe, name, wanted))
    return sort_variants(recipe, selected)


def select_levels(recipe: Recipe, corruptions: Names, severities: Levels) -> tuple[Step, ...]:
    """Like `select_variants`, but for single images: a severity may be any point of the corruption's scale."""
    levels = parse_levels(severities, max(recipe.severities))
    if set(levels) <= set(recipe.severities):
        return tuple(Step(*each) for each in select_variants(recipe, corruptions, [*map(int, levels)] or None))
    selected = []
    for name, variants in by_corruption(select_variants(recipe, corruptions, "all")).items():
        selected += [Step(name, level) for level in levels] if len(variants) > 1 else [Step(*variants[0])]
    for each in selected:
        steps_of(recipe, each)  # it checks the level
    return tuple(selected)


def filter_variants(
    recipe: Recipe | None, available: Sequence[Variant], corruptions: Names, severities: Severities
) -> tuple[Variant, ...]:
    """Return the variants of an existing dataset that the user selected. `clean` is kept if it is available.

    Without a `recipe`, groups and families cannot be named.
    """
    wanted = parse_severities(severities, max(*SEVERITIES, *(variant.severity for variant in available)))
    names = list(dict.fromkeys(variant.corruption for variant in available))
    selected: list[Variant] = []
    for word in parse_names(corruptions) or ["all"]:
        matches = [each for each in available if word in (each.corruption, f"{each.corruption}-{each.severity}")]
        if not matches:
            members = names if word == "all" else _group_members(recipe, word)
            matches = [variant for variant in available if variant.corruption in members]
        if not matches:
            raise unknown_name("corruption in this dataset,", word, names)
        selected += [variant for variant in matches if variant != CLEAN]
    if wanted and selected:
        offered = sorted({variant.severity for variant in selected})
        selected = [variant for variant in selected if variant.severity in wanted]
        if not selected:
            raise UsageError(f"This dataset has those corruptions only at severity {_list_severities(offered)}.")
    return tuple(variant for variant in available if variant == CLEAN or variant in selected)


def sort_variants(recipe: Recipe | None, variants: Iterable[Variant]) -> tuple[Variant, ...]:
    """Sort variants into the recipe's order, so that a dataset does not depend on the order of the user's words."""
    rank = {name: index for index, name in enumerate(["clean", *(recipe.by_name if recipe else ())])}
    return tuple(sorted(set(variants), key=lambda variant: (rank.get(variant.corruption, len(rank)), variant)))


def steps_of(recipe: Recipe, variant: Variant | Step) -> tuple[Step, ...]:
    """Return the single corruptions that a variant applies, in order, and check that the recipe has them."""
    name = stored_name(variant.corruption)
    if name == "clean":
        return ()
    parts = _parse_composite(recipe, name)
    steps = []
    for part, fixed_severity in parts:
        corruption = recipe.by_name[part]
        if fixed_severity:
            steps.append(Step(part, fixed_severity))
        elif len(parts) > 1 and len(corruption.severities) == 1 and variant.severity:
            steps.append(Step(part, 1))
        else:
            steps.append(Step(part, _check_severity(corruption, variant.severity)))
    return tuple(steps)


def _check_severity(corruption: Corruption, severity: float) -> float:
    """Check a severity that may be fractional. 0 is the clean image."""
    if severity == 0 or severity in corruption.severities:
        return severity
    ends = corruption.severity_range
    if ends is None:
        raise UsageError(
            f"{corruption.name} has no severity {severity:g}; it has {_list_severities(corruption.severities)}."
        )
    checked = ends.convert(severity)
    if checked is None:
        raise UsageError(f"{corruption.name} has no severity {severity:g}; it must be {ends}.")
    return checked


def corruptions_in(recipe: Recipe, variants: Iterable[Variant | Step]) -> list[Corruption]:
    """Return the corruptions that some variants use, each once."""
    names = dict.fromkeys(step.corruption for variant in variants for step in steps_of(recipe, variant))
    return [recipe.by_name[name] for name in names]


def _group_members(recipe: Recipe | None, word: str) -> list[str]:
    """Return the corruptions in a group, in a family, or in `all`. For any other word the list is empty."""
    return [
        corruption.name
        for corruption in (recipe.corruptions if recipe else ())
        if word in (corruption.group, corruption.family) or (word == "all" and corruption.group != ON_REQUEST)
    ]


def _variants_of(recipe: Recipe, name: str, wanted: tuple[int, ...]) -> list[Variant]:
    """Return the variants of one corruption or composite at the `wanted` severities, or at its default ones."""
    parts = _parse_composite(recipe, name)
    if len(parts) == 1:
        name, fixed_severity = parts[0]
        if fixed_severity:
            return [Variant(name, fixed_severity)]
    free = [recipe.by_name[part] for part, fixed_severity in parts if not fixed_severity]
    varying = [corruption for corruption in free if len(corruption.severities) > 1]
    if not varying:
        return [Variant(name, 1)]
    offered = min((corruption.severities for corruption in varying), key=len)
    if not wanted:
        wanted = varying[0].default_severities if len(varying) == 1 else offered
    if not set(wanted) & set(offered):
        raise _unknown_severity(name, wanted[0], offered)
    return [Variant(name, severity) for severity in wanted if severity in offered]


def _parse_composite(recipe: Recipe, name: str) -> list[tuple[str, int | None]]:
    """Split a stored name into its corruptions, each with its fixed severity or None."""
    pieces = name.split("+")
    if len(pieces) > MAX_PARTS:
        raise UsageError(f"A composite has at most {MAX_PARTS} parts; {name!r} has {len(pieces)}.")
    if len(name) > MAX_NAME_LENGTH:
        raise UsageError(f"A name has at most {MAX_NAME_LENGTH} characters; {name[:40]!r}... has {len(name):,}.")
    if len(pieces) > 1 and recipe.frames:
        raise UsageError(f"Sequences cannot be combined, as in {name!r}.")
    parts: list[tuple[str, int | None]] = []
    for piece in pieces:
        part, separator, severity = piece.partition("-")
        if part not in recipe.by_name:
            raise _unknown_corruption(recipe, part, suggest_groups=len(pieces) == 1)
        offered = recipe.by_name[part].severities
        if separator and severity not in map(str, offered):
            raise _unknown_severity(part, severity, offered)
        parts.append((part, int(severity) if separator else None))
    return parts


def _unknown_corruption(recipe: Recipe, name: str, *, suggest_groups: bool) -> UsageError:
    if others := [other.name for other in RECIPES if name in other.by_name and not other.stream]:
        return UsageError(
            f"Unknown corruption {name!r} in the recipe {recipe.name}; it belongs to {some_of(others, 10)}."
        )
    valid = list(recipe.by_name)
    if suggest_groups:
        groups = dict.fromkeys(corruption.group for corruption in recipe.corruptions if corruption.group != ON_REQUEST)
        valid += [*recipe.families, *groups, "all"]
    return unknown_name("corruption", name, valid)


def _unknown_severity(name: str, severity: object, offered: tuple[int, ...]) -> UsageError:
    return UsageError(f"{name} has no severity {severity!r}; it has {_list_severities(offered)}.")


def _list_severities(severities: Iterable[int]) -> str:
    return some_of([str(severity) for severity in severities], 10)
