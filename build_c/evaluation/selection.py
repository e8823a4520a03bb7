"""Which classes, samples and attacks an evaluation takes."""

import hashlib
import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from build_c.console import progress_bar, say
from build_c.errors import UsageError, unknown_name
from build_c.manifests.dataset import open_dataset
from build_c.readers.feed import DatasetFacts, Fed, Feed
from build_c.scores.metrics import ATTACKS
from build_c.scores.records.origin import ALL_CLASSES
from build_c.scores.records.predictions import truth_of
from build_c.tables import read_rows
from build_c.variants import Names, Variant


def competing_classes(facts: DatasetFacts, path: Path | None) -> tuple[tuple[int, ...] | None, str]:
    """The classes that compete, and what the results file calls them."""
    own = facts.class_subset
    if path is None:
        return own and tuple(sorted(own)), ALL_CLASSES
    indices = {name: index for index, name in enumerate(facts.classes)}
    names: Sequence[str]
    if path.is_dir():
        other = open_dataset(path).manifest
        if not other.class_subset:
            raise UsageError(f"All classes compete in {path}, so --classes has nothing to take from it.")
        names = [other.classes[index] for index in other.class_subset]
    else:
        lines = [row.cells[0] for row in read_rows(path)]
        names = [line if line in indices else line.partition(" ")[0] for line in lines]  # an id, then words
        names = names[next((i for i, name in enumerate(names[:3]) if name in indices), 0) :]  # title, header
    if unknown := [name for name in names if name not in indices]:
        raise UsageError(f"{facts.name} has no class {unknown[0]!r}, which {path} lists.")
    chosen = tuple(sorted({indices[name] for name in names}.intersection(own or indices.values())))
    if len(chosen) < 2:
        raise UsageError(f"{path} leaves fewer than two classes to compete.")
    name = path.resolve().name if path.is_dir() else path.stem
    return chosen, f"{name} #{hashlib.sha256(str(chosen).encode()).hexdigest()[:12]}"


def chosen_attacks(names: Names) -> tuple[Variant, ...]:
    if names is None:
        return ()
    text = ",".join(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else str(names)
    words = set(re.split(r"[,;\s]+", text.lower().strip(" ,;")))
    known = ["all", *(attack.corruption for attack in ATTACKS)]
    if unknown := sorted(words - set(known)):
        raise unknown_name("attack", unknown[0], known)
    return tuple(attack for attack in ATTACKS if words & {"all", attack.corruption})


def per_class_keys(feed: Feed, count: int) -> set[str]:
    """Of each class, the `count` keys that come first by a hash of the seed and the key."""
    facts, by_class = feed.facts, defaultdict(list)
    unread, total = set(facts.blocks), sum(facts.blocks.values())
    with (
        closing(feed.samples({facts.variants[0]: set(unread)})) as events,  # type: ignore[type-var]
        progress_bar("Reading the labels", total, " images", delay=2) as bar,
    ):
        while unread:  # and no further, or a computed feed would go on to hash every variant
            if not isinstance(event := next(events), Fed):
                unread.remove(event.block)
                continue
            truth = truth_of(event.sample, packed=facts.settings.recipe is None)
            if truth.anchors or not truth.labels:
                raise UsageError(f"--per-class needs labelled still images, which {facts.name} does not hold.")
            by_class[truth.labels[0]].append(event.sample.key)
            bar.update()
    if short := sum(len(keys) < count for keys in by_class.values()):
        say(f"{short:,} of {len(by_class):,} classes have fewer than {count} images, and give all they have.")

    def rank(key: str) -> bytes:
        return hashlib.sha256(f"{facts.settings.seed}/per-class/{key}".encode()).digest()

    return {key for keys in by_class.values() for key in heapq.nsmallest(count, keys, key=rank)}
