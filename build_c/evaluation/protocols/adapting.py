"""The protocol of a model that adapts: which steps it sees, in which order, and when it is reset."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from build_c import checks
from build_c.errors import UsageError, some_of
from build_c.evaluation.job import Job
from build_c.evaluation.protocols.adapting_run import AdaptingRun
from build_c.evaluation.protocols.protocol import Protocol, Run
from build_c.evaluation.protocols.sequence import BatchSequence, Order
from build_c.evaluation.selection import chosen_samples
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.recipes.recipe import BENCHMARK, Recipe
from build_c.recipes.variant_choice import choose_among
from build_c.sources.datasets import robustbench_subset
from build_c.suites.catalogue import SUITES
from build_c.variants import CLEAN, Names, Severities, Variant, by_corruption, parse_names, parse_severities

MOST_ROUNDS = 1000
_USUAL_SEVERITY, _USUAL_BATCH = 5, 64


@dataclass(frozen=True)
class Adapting(Protocol):
    """It resets once, or before each stretch of its `order`. Each corruption passes through `ramp`, if there is one.

    The fields after `needs_labels` are the user's choice.
    """

    adapts = True

    name: str
    order: Order
    resets_each_stretch: bool = False
    ramp: tuple[int, ...] = ()
    needs_labels: bool = False
    corruptions: tuple[str, ...] = ()
    severities: tuple[int, ...] = ()
    rounds: int = 1

    def chosen(self, corruptions: Names, severities: Severities, rounds: object) -> Self:
        levels, repeats = _in_typed_order(severities), checks.count("--rounds", rounds) or 1
        if self.ramp and levels and set(levels) != set(self.ramp):
            raise UsageError(f"--protocol {self.name} goes through all five severities; leave out --severities.")
        if repeats > MOST_ROUNDS:
            raise UsageError(f"--rounds is at most {MOST_ROUNDS:,}; got {repeats:,}.")
        return replace(self, corruptions=tuple(parse_names(corruptions)), severities=levels, rounds=repeats)

    def variants(self, recipe: Recipe | None, offered: Sequence[Variant]) -> list[Variant]:
        if recipe and recipe.frames:
            raise UsageError(f"--protocol {self.name} is for still images, and {recipe.name}'s samples are sequences.")
        named = [variants for word in self.corruptions for variants in _named(recipe, offered, word)]
        named = named or _usual(recipe, offered)
        if not self.ramp:
            return [self._at(recipe, each, level) for level in self.severities or [None] for each in named]
        found = []
        for held in named:
            if held == [CLEAN]:
                found.append(CLEAN)
            elif {each.severity for each in held} >= set(self.ramp):
                found += (Variant(held[0].corruption, level) for level in self.ramp)
            else:
                raise UsageError(
                    f"--protocol {self.name} needs five severities, but {_only_at(held)}. Leave it out, or "
                    "compute the images with --suite and --severities 1-5."
                )
        return found

    def check(self, facts: DatasetFacts, attacks: Sequence[Variant]) -> None:
        if attacks:
            raise UsageError(f"--attacks show the model each image many times, which --protocol {self.name} forbids.")
        if self.needs_labels and not facts.classes:
            raise UsageError(f"--protocol {self.name} groups samples by class, and {facts.name} has no class labels.")

    def batch_size(self, facts: DatasetFacts) -> int:
        suite = SUITES.get(facts.settings.suite)
        return suite.protocol_batch if suite else _USUAL_BATCH

    def sequence(
        self, facts: DatasetFacts, variants: Sequence[Variant], samples: list[StoredSample], batch_size: int
    ) -> BatchSequence:
        if robustbench_subset.is_the_subset(facts.settings.subset or [sample.key for sample in samples]):
            samples = sorted(samples, key=lambda sample: robustbench_subset.place_of(sample.key) or 0)
        seed = facts.settings.seed
        return BatchSequence(variants, self.rounds, samples, self.order, self.resets_each_stretch, batch_size, seed)

    @contextmanager
    def run(self, job: Job) -> Iterator[Run]:
        feed, variants = job.images.feed, job.images.chosen
        with feed.opened(dict.fromkeys(variants, feed.facts.blocks)) as reader:
            samples = chosen_samples(feed.facts, reader.labelled(), job.evaluator.rules.competing, job.spec.per_class)
            sequence = self.sequence(feed.facts, variants, samples, job.batch_size)
            run = AdaptingRun(job, self.name, sequence, [sample.key for sample in samples], reader)
            reader.check()
            yield run

    def _at(self, recipe: Recipe | None, held: list[Variant], severity: int | None) -> Variant:
        """Of one corruption's variants. One that has, or was published at, a single level is shown at that."""
        name = held[0].corruption
        is_fixed = held == [CLEAN] or f"{name}-{held[0].severity}" in self.corruptions
        if len(held) == 1 and (is_fixed or _has_one_level(recipe, held[0], is_default=severity is None)):
            return held[0]
        if (wanted := Variant(name, severity or _USUAL_SEVERITY)) not in held:
            raise UsageError(f"--protocol {self.name} is to show {wanted}, but {_only_at(held)}; give --severities.")
        return wanted


def _named(recipe: Recipe | None, offered: Sequence[Variant], word: str) -> list[list[Variant]]:
    """The variants of each corruption that a name or a group stands for."""
    found = choose_among(recipe, offered, word, None)
    return list(by_corruption(each for each in found if (each == CLEAN) == (word == CLEAN.corruption)).values())


def _usual(recipe: Recipe | None, offered: Sequence[Variant]) -> list[list[Variant]]:
    """The benchmark's corruptions; or else whichever there are; or else, of a test set, its images."""
    held = by_corruption(variant for variant in offered if variant != CLEAN)
    benchmark = [each.name for each in recipe.corruptions if each.group == BENCHMARK] if recipe else []
    return [held[name] for name in benchmark if name in held] or list(held.values()) or [[CLEAN]]


def _has_one_level(recipe: Recipe | None, variant: Variant, *, is_default: bool) -> bool:
    if recipe is None:
        return False
    parts = [recipe.by_name[name] for name in variant.corruption.split("+") if name in recipe.by_name]  # not `fog-2`
    return all((part.default_severities if is_default else part.severities) == (variant.severity,) for part in parts)


def _only_at(held: Sequence[Variant]) -> str:
    return f"{held[0].corruption} is there only at {some_of([str(each.severity) for each in held])}"


def _in_typed_order(severities: Severities) -> tuple[int, ...]:
    """`5,3,1` descends."""
    if isinstance(severities, str):
        severities = re.findall(r"\d\s*(?:-|–|\.\.)\s*\d|[^,;\s]+", severities)
    pieces = severities if isinstance(severities, list | tuple | range) else [severities]
    return tuple(dict.fromkeys(level for piece in pieces for level in parse_severities(piece)))
