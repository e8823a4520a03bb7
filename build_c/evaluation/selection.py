"""Which classes, samples and attacks an evaluation takes."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from build_c.console import log
from build_c.errors import UsageError, unknown_name
from build_c.manifests.dataset import open_dataset
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.scores.metrics import ATTACKS
from build_c.scores.metrics.rankings import truth_of
from build_c.scores.records.origin import ALL_CLASSES
from build_c.tables import read_table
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
        names = _listed_classes(path, indices)
    if unknown := [name for name in names if name not in indices]:
        raise UsageError(f"{facts.name} has no class {unknown[0]!r}, which {path} lists.")
    chosen = tuple(sorted({indices[name] for name in names}.intersection(own or indices.values())))
    if len(chosen) < 2:
        raise UsageError(f"{path} leaves fewer than two classes to compete.")
    name = path.resolve().name if path.is_dir() else path.stem
    return chosen, f"{name} #{hashlib.sha256(str(chosen).encode()).hexdigest()[:12]}"


def _listed_classes(path: Path, known: Collection[str]) -> list[str]:
    def name_in(cell: str) -> str:
        return cell if cell in known else cell.partition(" ")[0]  # an id, then words

    table = read_table(path, ("class", "name", "wnid", "synset", "id", "label"), lambda cell: name_in(cell) in known)
    column = table.one_of(
        table.columns(),
        lambda column: any(name_in(cell) in known for cell in column.cells),
        lambda column: not column.counts_rows(),
        holds="classes",
        ask="keep one",
    )
    return list(map(name_in, column.cells))


def chosen_attacks(names: Names) -> tuple[Variant, ...]:
    if names is None:
        return ()
    text = ",".join(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else str(names)
    words = set(re.split(r"[,;\s]+", text.lower().strip(" ,;")))
    known = ["all", *(attack.corruption for attack in ATTACKS)]
    if unknown := sorted(words - set(known)):
        raise unknown_name("attack", unknown[0], known)
    return tuple(attack for attack in ATTACKS if words & {"all", attack.corruption})


def chosen_samples(
    facts: DatasetFacts, samples: list[StoredSample], competing: Collection[int] | None, per_class: int | None
) -> list[StoredSample]:
    """Those of the classes that compete; or of each class, the first `per_class` by a hash of the seed and the key."""
    if not competing and not per_class:
        return samples
    by_class, competing = defaultdict(list), set(competing or ())
    for sample in samples:
        truth = truth_of(sample, packed=not facts.settings.kind.has_corruptions)
        if per_class and (truth.anchors or not truth.labels):
            raise UsageError(f"--per-class needs labelled still images, which {facts.name} does not hold.")
        if not competing or competing.intersection(truth.labels):
            by_class[truth.labels[0]].append(sample.key)
    if not by_class:
        raise UsageError(f"{facts.name} has no sample of the classes that --classes gives.")
    if per_class and (short := sum(len(keys) < per_class for keys in by_class.values())):
        log.info(f"{short:,} of {len(by_class):,} classes have fewer than {per_class} images, and give all they have.")

    def rank(key: str) -> bytes:
        return hashlib.sha256(f"{facts.settings.seed}/per-class/{key}".encode()).digest()

    chosen = {key for keys in by_class.values() for key in sorted(keys, key=rank)[:per_class]}
    return [sample for sample in samples if sample.key in chosen]
