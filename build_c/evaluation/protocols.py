"""Protocols for test-time adaptation: which variants a model sees, in which order, and when it is reset.

A step is one pass over one variant. The built-in protocols are those of Marsden et al. (2024).
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from build_c.errors import UsageError, some_of, unknown_name
from build_c.recipes.recipe import BENCHMARK, Recipe
from build_c.recipes.selection import filter_variants
from build_c.variants import CLEAN, Names, Severities, Variant, by_corruption, parse_names, parse_severities

Labels = NDArray[np.int64]
Part = tuple[ArrayLike, ArrayLike]  # step numbers and sample numbers; see `register_protocol`
Order = Callable[[Sequence[Variant], Labels, int], Iterable[Part]]

_DEFAULT_SEVERITY = 5


@dataclass(frozen=True)
class Protocol:
    """A protocol's declaration. The fields are the arguments of `register_protocol`."""

    name: str
    order: Order
    reset_each_part: bool = False
    ramp: tuple[int, ...] = ()
    needs_labels: bool = False

    def choose_steps(
        self, recipe: Recipe | None, available: Sequence[Variant], corruptions: Names, severities: Severities
    ) -> list[Variant]:
        """Return the variant of each step in a round. Corruptions and severities come in the order typed."""
        if recipe and recipe.frames:
            raise UsageError(f"--protocol={self.name} is for still images, and {recipe.name}'s samples are sequences.")
        highest = max(_DEFAULT_SEVERITY, *(variant.severity for variant in available))
        names, levels = parse_names(corruptions), _severities_in_order(severities, highest)
        groups = [group for name in names for group in _named_groups(recipe, available, name)]
        groups = groups or _default_groups(recipe, available)
        if not self.ramp:
            passes: Sequence[int | None] = levels or (None,)
            return [self._at_severity(recipe, group, level, names) for level in passes for group in groups]
        if levels and set(levels) != set(self.ramp):
            raise UsageError(f"--protocol={self.name} chooses the severities itself; leave out --severities.")
        return [variant for group in groups for variant in self._along_ramp(group)]

    def _at_severity(
        self, recipe: Recipe | None, group: list[Variant], severity: int | None, names: list[str]
    ) -> Variant:
        """Choose one of a corruption's variants. If it has one severity, or was named with one, that is used."""
        first = group[0]
        is_fixed = first == CLEAN or f"{first.corruption}-{first.severity}" in names
        if len(group) == 1 and (is_fixed or _has_one_severity(recipe, first, by_default=severity is None)):
            return first
        variant = Variant(first.corruption, severity or _DEFAULT_SEVERITY)
        if variant not in group:
            raise UsageError(f"--protocol={self.name} needs {variant}, but {_describe(group)}; give --severities.")
        return variant

    def _along_ramp(self, group: list[Variant]) -> list[Variant]:
        if group == [CLEAN]:
            return group
        variants = [Variant(group[0].corruption, severity) for severity in self.ramp]
        if not set(variants) <= set(group):
            needed = f"{min(self.ramp)}-{max(self.ramp)}"
            raise UsageError(
                f"--protocol={self.name} needs the severities {needed}, but {_describe(group)}. Leave it out, or "
                f"compute the images with --suite and --severities={needed}."
            )
        return variants


def register_protocol(
    name: str, order: Order, *, reset_each_part: bool = False, ramp: Sequence[int] = (), needs_labels: bool = False
) -> None:
    """Add a protocol, for `evaluate` and `batches`. Registering one of your own names again replaces it.

    Args:
        name: The value of the option `protocol`.
        order: A function `order(variants, labels, seed)`. It gets the variant of each step and the label of each
            sample (-1 if it has none). It yields the parts of one round, each a pair of step numbers and sample
            numbers, where a single step number stands for the whole part. Each part is cut into batches. Together
            they must hold every sample of every step once, and the same arguments must give the same parts.
        reset_each_part: Whether to reset the model before each part. It is always reset at the start.
        ramp: Severities that each corruption passes through. By default the option `severities` decides.
        needs_labels: Whether to refuse a dataset that has no class labels.

    Example:
        >>> def backwards(variants, labels, seed):
        ...     for step in range(len(variants)):
        ...         yield step, np.arange(len(labels))[::-1]
        >>> build_c.register_protocol("backwards", backwards, reset_each_part=True)
        >>> score = build_c.evaluate(model, suite="demo", protocol="backwards")
    """
    key = _standard_name(name)
    if not key or key in _BUILT_IN:
        raise UsageError(f"A new protocol needs a name of its own, and {name!r} is not one.")
    if not callable(order):
        raise UsageError(f"The order of the protocol {name!r} must be a function; got {order!r}.")
    _REGISTERED[key] = Protocol(key, order, reset_each_part, tuple(ramp), needs_labels)


def find_protocol(name: str) -> Protocol:
    protocols, key = _BUILT_IN | _REGISTERED, _standard_name(name)
    if key not in protocols:
        raise unknown_name("protocol", key, protocols)
    return protocols[key]


def _step_by_step(variants: Sequence[Variant], labels: Labels, seed: int) -> Iterator[Part]:
    for step in range(len(variants)):
        yield step, np.arange(len(labels))


def _all_shuffled(variants: Sequence[Variant], labels: Labels, seed: int) -> Iterator[Part]:
    from build_c.corruptions.stream import Stream  # loads Numba

    ranks = Stream(seed, "protocol", 0, "mixed").words(len(variants) * len(labels))
    yield np.divmod(np.argsort(ranks, kind="stable"), len(labels))


def _class_by_class(variants: Sequence[Variant], labels: Labels, seed: int) -> Iterator[Part]:
    for step in range(len(variants)):
        yield step, np.argsort(labels, kind="stable")


_REGISTERED: dict[str, Protocol] = {}
_BUILT_IN = {
    protocol.name: protocol
    for protocol in (
        Protocol("per-shift", _step_by_step, reset_each_part=True),
        Protocol("continual", _step_by_step),
        Protocol("gradual", _step_by_step, ramp=(1, 2, 3, 4, 5, 4, 3, 2, 1)),
        Protocol("mixed", _all_shuffled),
        Protocol("correlated", _class_by_class, needs_labels=True),
    )
}


def _standard_name(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _named_groups(recipe: Recipe | None, available: Sequence[Variant], name: str) -> list[list[Variant]]:
    """Return the variants of each corruption that `name` stands for, such as `fog`, `noise` or `clean`."""
    variants = filter_variants(recipe, available, name, None)  # these always include the clean images
    if name == CLEAN.corruption:
        return [[CLEAN]] if CLEAN in variants else []
    return list(by_corruption(variant for variant in variants if variant != CLEAN).values())


def _default_groups(recipe: Recipe | None, available: Sequence[Variant]) -> list[list[Variant]]:
    """Return the benchmark's corruptions in the paper's order. Without them, use any others, or the clean images."""
    groups = by_corruption(variant for variant in available if variant != CLEAN)
    benchmark = [each.name for each in recipe.corruptions if each.group == BENCHMARK] if recipe else []
    return [groups[name] for name in benchmark if name in groups] or list(groups.values()) or [[CLEAN]]


def _has_one_severity(recipe: Recipe | None, variant: Variant, *, by_default: bool) -> bool:
    """Return whether the recipe has the corruption only at this severity, or builds only this one `by_default`."""
    if recipe is None:
        return False
    parts = [recipe.by_name[name] for name in variant.corruption.split("+") if name in recipe.by_name]  # not `fog-2`
    return all((part.default_severities if by_default else part.severities) == (variant.severity,) for part in parts)


def _describe(group: Sequence[Variant]) -> str:
    return f"the dataset has {group[0].corruption} only at {some_of([str(variant.severity) for variant in group])}"


def _severities_in_order(severities: Severities, highest: int) -> list[int]:
    """Parse severities and keep their order, so that `5,3,1` descends."""
    if isinstance(severities, str):
        severities = re.findall(r"\d+\s*(?:-|–|\.\.)\s*\d+|[^,;\s]+", severities)
    pieces = severities if isinstance(severities, list | tuple | range) else [severities]
    return list(dict.fromkeys(level for piece in pieces for level in parse_severities(piece, highest)))
