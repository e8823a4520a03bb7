"""The columns that results files give to `compare`'s table, each named after its dataset."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from build_c.errors import UsageError, some_of
from build_c.recipes.variant_choice import in_order
from build_c.scores.figures import remarks, standards
from build_c.scores.metrics import ATTACKS
from build_c.scores.records.origin import ALL_CLASSES, Origin
from build_c.scores.records.results import Results
from build_c.variants import CLEAN, Variant

Files = list[tuple[Path, Results]]


def by_dataset(evaluated: Files) -> dict[str, Files]:
    samplings = defaultdict(set)
    for _, results in evaluated:
        samplings[_dataset_name(results.origin)].add(results.origin.per_class)
    datasets = defaultdict(list)
    for path, results in evaluated:
        name, per_class = _dataset_name(results.origin), results.origin.per_class
        name += f"-{per_class}-per-class" if per_class and len(samplings[name]) > 1 else ""
        datasets[name].append((path, results))
    for name, files in datasets.items():
        if len({(r.origin.digest, r.origin.classes, r.origin.recipe, r.metric.name) for _, r in files}) > 1:
            raise UsageError(
                f"{some_of([str(path) for path, _ in files])} were measured on different datasets that are all named "
                f"{name}; give each dataset its own name in the files' dataset column."
            )
    return datasets


def notes(dataset: str, files: Files) -> list[str]:
    first, held = files[0][1], _held(files)
    found = []
    if reasons := standards.departures(first, held) if held else standards.other_conditions(first):
        found.append(f"{dataset} is not the standard benchmark: {'; '.join(reasons)}.")
    if first.origin.dataset:
        found.append(f"Measured on {standards.dataset_title(first.origin)}.")
    found += (f"{dataset}: {each}" for each in remarks.on_the_benchmark(first.origin))
    if first.metric.higher_is_better:
        found.append(f"{dataset} holds {first.metric.labels[_measure(files)]}.")
    for path, results in files:
        found += (f"{path}: {each}" for each in results.notes)
        if protocol := results.origin.protocol:
            sequence = results.origin.sequence_digest[:12] or "unfinished"
            found.append(f"{path} was run under the protocol {protocol} (sequence {sequence}).")
    return list(dict.fromkeys(found))


def figures(dataset: str, files: Files) -> Iterator[dict[str, float]]:
    """Each file's figure by column. It has none where it lacks a variant of the column's mean."""
    columns = _columns(dataset, files[0][1], _held(files))
    for _, results in files:
        values = results.of(_measure(files))
        complete = {column: variants for column, variants in columns.items() if values.keys() >= set(variants)}
        means = {column: float(np.mean([values[each] for each in complete[column]])) for column in complete}
        for robust in results.of("pm_k_accuracy").values():
            means[f"{dataset}/pm-{results.pm_k}"] = float(robust.mean())
        yield means


def _dataset_name(origin: Origin) -> str:
    suite, subset = origin.known_suite, standards.class_list_name(origin.classes)
    name = origin.dataset or (suite.out if suite else origin.suite)
    return name if origin.classes in ("", ALL_CLASSES) else f"{name}-on-{subset}-classes"


def _measure(files: Files) -> str:
    metric = files[0][1].metric
    return (metric.side or metric).shown.measure


def _held(files: Files) -> list[Variant]:
    """The corrupted variants that any file has."""
    held = [each for _, results in files for each in results.of(_measure(files)) if each not in (CLEAN, *ATTACKS)]
    return list(in_order(files[0][1].origin.recipe_for(held), held))


def _columns(dataset: str, results: Results, held: list[Variant]) -> dict[str, list[Variant]]:
    """Each with the variants whose mean it holds."""
    recipe, columns = results.origin.recipe_for(held), defaultdict(list)
    columns[f"{dataset}/clean" if results.origin.kind.has_corruptions else dataset].append(CLEAN)
    for variant in standards.counted_variants(results, held):
        columns[dataset].append(variant)
        if family := standards.family_of(recipe, variant.corruption):
            columns[f"{dataset}/{family}"].append(variant)
    for variant in held:
        columns[f"{dataset}/{variant.corruption}"].append(variant)
        columns[f"{dataset}/{variant}"].append(variant)
    return columns | {f"{dataset}/{each.corruption}": [each] for each in ATTACKS} | {f"{dataset}/pgd": list(ATTACKS)}
