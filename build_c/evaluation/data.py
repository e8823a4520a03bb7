"""The data of an evaluation: opening stored or computed images, and choosing among their classes and samples."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from build_c import checks
from build_c.addresses import parse_address
from build_c.checks import AnyPath
from build_c.console import log
from build_c.errors import UsageError
from build_c.evaluation.settings import EvalSettings
from build_c.manifests.dataset import WORK_FOLDER, open_dataset
from build_c.manifests.layouts import StoredSample
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.options import Options
from build_c.readers.reader import DatasetInfo, DatasetReader, SampleBatch
from build_c.readers.stored import open_reader
from build_c.recipes.recipe import Recipe
from build_c.recipes.selection import filter_variants
from build_c.remote.lookup import find_dataset, find_manifest, open_stored
from build_c.scores.metadata import RunMetadata
from build_c.scores.results import RowKey
from build_c.scores.tasks import class_target
from build_c.suites import find_suite, locating_options
from build_c.tables import read_table
from build_c.variants import CLEAN, WHOLE_STREAM, Variant

_OPTIONS_FOR_ANY_DATASET = ("corruptions", "severities", "workers")


class EvalBatch(NamedTuple):
    """Samples that the model sees together. `row_keys` has the variant, attack or step that each one counts for."""

    samples: SampleBatch
    row_keys: Sequence[RowKey]
    attack: Variant | None = None
    # Under a protocol:
    reset: bool = False
    number: int = 0
    digest: str = ""  # of this batch and all before it

    def add_columns(self, rows: pa.Table) -> pa.Table:
        """Add to the task's rows what identifies each one: its `row_key` as text, and the sample's `key` and `hash`."""
        rows = rows.append_column("row_key", pa.array(map(str, self.row_keys), pa.string()))
        rows = rows.append_column("key", pa.array(self.samples.keys, pa.string()))
        return rows.append_column("hash", pa.array(self.samples.hashes, pa.uint64()))


@dataclass(frozen=True)
class EvalData:
    """An open dataset.

    Attributes:
        reader: Gives its samples.
        info: The reader's `info`, with the class subset of this run.
        metadata: What the results say about the dataset at the start of the run.
        variants: The variants to evaluate. Under a protocol, the variant of each step in a round.
        all_variants: Every variant that this run or an earlier one may have evaluated.
    """

    reader: DatasetReader
    info: DatasetInfo
    metadata: RunMetadata
    variants: Sequence[Variant]
    all_variants: Sequence[Variant]

    def choose_samples(self) -> list[StoredSample]:
        """Return the samples of the class subset, with only their labels. `--per-class` takes a seeded sample."""
        samples, subset, per_class = self.reader.labels(), set(self.info.class_subset or ()), self.metadata.per_class
        if not subset and not per_class:
            return samples
        keys_by_class = defaultdict(list)
        for sample in samples:
            target = class_target(sample, packed=not self.info.settings.kind.has_corruptions)
            if per_class and (target.anchors or not target.labels):
                raise UsageError(f"--per-class needs labelled still images, which {self.info.name} does not have.")
            if not subset or subset.intersection(target.labels):
                keys_by_class[target.labels[0]].append(sample.key)
        if not keys_by_class:
            raise UsageError(f"{self.info.name} has no sample of the classes in --classes.")
        if small := sum(len(keys) < per_class for keys in keys_by_class.values()):
            log.info(f"{small:,} of {len(keys_by_class):,} classes have fewer than {per_class} images; all are used.")

        def rank(key: str) -> bytes:
            return hashlib.sha256(f"{self.info.settings.seed}/per-class/{key}".encode()).digest()

        chosen = {key for keys in keys_by_class.values() for key in sorted(keys, key=rank)[: per_class or None]}
        return [sample for sample in samples if sample.key in chosen]


@contextmanager
def open_data(settings: EvalSettings, options: Options, work: Path) -> Iterator[EvalData]:
    """Open the images that `options` choose. Computed images keep their hashes in `work`, from run to run."""
    options = dict(options)
    dataset, suite = options.pop("dataset", None), options.pop("suite", None)
    if (dataset is None) == (suite is None):
        raise UsageError("Give either a dataset (a folder, an address, or a manifest with --source) or --suite.")
    if suite is not None:
        opened = _open_suite(suite, settings, options, work)
    elif _is_stored(dataset, options):
        opened = _open_stored(dataset, settings, options, work)
    else:
        opened = _open_manifest(dataset, settings, options, work)

    with opened as data:
        if settings.protocol and settings.protocol.needs_labels and not data.info.classes:
            raise UsageError(f"--protocol={settings.protocol.name} needs class labels, and {data.info.name} has none.")
        metadata = replace(data.metadata, per_class=settings.per_class or 0)
        subset = tuple(sorted(data.info.class_subset or ())) or None
        if settings.classes:
            subset, subset_name = _read_class_subset(settings.classes, data.info)
            metadata = replace(metadata, classes=subset_name)
        yield replace(data, info=replace(data.info, class_subset=subset), metadata=metadata)


def _is_stored(dataset: AnyPath, options: Options) -> bool:
    """Return whether to read the dataset's shards. Otherwise its images are computed from its manifest."""
    if "source" in options:
        return False
    address = parse_address(dataset, options.get("revision"))
    if not isinstance(address, Path):
        return not (os.environ.get("BUILD_C_SOURCE") and find_dataset(dataset, address.revision).is_manifest_only)
    if address.is_file():  # a manifest, with or without its dataset around it
        return address.name == MANIFEST_NAME and any((address.parent / name).exists() for name in ("data", WORK_FOLDER))
    return not open_dataset(address).is_manifest_only


@contextmanager
def _open_stored(folder: AnyPath, settings: EvalSettings, options: Options, work: Path) -> Iterator[EvalData]:
    if unused := _first_other_option(options, ("revision",)):
        raise UsageError(f"{unused} is for computed images. Those of {folder} are stored, so give it to their build.")
    stored = open_stored(folder, options.get("revision"))
    dataset = stored.dataset
    if dataset.is_manifest_only:
        raise UsageError(f"{dataset.location} holds a manifest but no images. Give --source to compute them.")
    with open_reader(stored, work, options.get("workers")) as reader:
        metadata = RunMetadata.from_manifest(dataset.manifest, reader.info.name)
        recipe, available = metadata.recipe_for(dataset.manifest.variants), dataset.variants
        for name in ("corruptions", "severities"):
            if metadata.stream and name in options:
                raise UsageError(f"{folder} is a stream, which has its own corruptions; leave out {checks.flag(name)}.")
        if not metadata.stream:
            available = filter_variants(recipe, available, options.get("corruptions"), options.get("severities"))
        variants = _choose_variants(settings, options, recipe, available)
        yield EvalData(reader, reader.info, metadata, variants, dataset.manifest.variants)


# The next two import late, because computing images loads Numba.


@contextmanager
def _open_manifest(address: AnyPath, settings: EvalSettings, options: Options, work: Path) -> Iterator[EvalData]:
    from build_c.builders.spec import Execution, spec_from_manifest
    from build_c.readers.computed import open_computed

    if unused := _first_other_option(options, (*locating_options(), "revision", "scheduler")):
        raise UsageError(f"{unused} is decided by the manifest. To choose it yourself, use --suite.")
    manifest = find_manifest(address, options.get("revision"))
    path = Path(address).expanduser().resolve()
    name = path.parent.name if path.name == MANIFEST_NAME else path.name.partition("@")[0].removesuffix(".json")
    spec = spec_from_manifest(manifest, options)
    variants = _choose_variants(settings, options, spec.suite.recipe, spec.variants)
    execution = Execution.from_options(options)
    with open_computed(name, spec, execution, work, revisits=bool(settings.protocol)) as reader:
        yield EvalData(reader, reader.info, RunMetadata.from_manifest(manifest, name), variants, manifest.variants)


@contextmanager
def _open_suite(name: str, settings: EvalSettings, options: Options, work: Path) -> Iterator[EvalData]:
    from build_c.builders.spec import Execution, make_spec
    from build_c.readers.computed import open_computed

    if "revision" in options:
        raise UsageError("--revision is for a manifest in a repository, and has no use with --suite.")
    suite = find_suite(name)
    spec = make_spec(suite.name, options)
    needed = {CLEAN, *_choose_variants(settings, options, spec.suite.recipe, spec.variants)}
    spec = replace(spec, variants=tuple(variant for variant in spec.variants if variant in needed))
    execution = Execution.from_options(options)
    with open_computed(spec.suite.out, spec, execution, work, revisits=bool(settings.protocol)) as reader:
        info = reader.info
        is_partial = bool(spec.subset or (info.settings.limit and not info.settings.stream))
        metadata = RunMetadata.from_settings(info.settings, info.name, partial=is_partial, plan=info.fingerprint)
        available = [variant for variant in info.variants if variant in needed]  # a release may lack some
        variants = _choose_variants(settings, options, spec.suite.recipe, available)
        yield EvalData(reader, info, metadata, variants, info.variants)


def _choose_variants(
    settings: EvalSettings, options: Options, recipe: Recipe | None, available: Sequence[Variant]
) -> Sequence[Variant]:
    if not settings.protocol or WHOLE_STREAM in available:
        return available
    return settings.protocol.choose_steps(recipe, available, options.get("corruptions"), options.get("severities"))


def _first_other_option(options: Options, allowed: Collection[str]) -> str | None:
    others = sorted(options.keys() - {*_OPTIONS_FOR_ANY_DATASET, *allowed})
    return checks.flag(others[0]) if others else None


def _read_class_subset(path: Path, info: DatasetInfo) -> tuple[tuple[int, ...], str]:
    """Read `--classes`, which is a packed set or a list. Return the class indices, and their name in the results."""
    indices = {name: index for index, name in enumerate(info.classes)}
    if path.is_dir():
        other = open_dataset(path).manifest
        if not other.class_subset:
            raise UsageError(f"{path} has no class subset for --classes to take.")
        names, subset_name = [other.classes[index] for index in other.class_subset], path.resolve().name
    else:
        names, subset_name = _read_class_list(path, indices), path.stem
    if unknown := [name for name in names if name not in indices]:
        raise UsageError(f"{info.name} has no class {unknown[0]!r}, which {path} lists.")
    subset = tuple(sorted({indices[name] for name in names}.intersection(info.class_subset or indices.values())))
    if len(subset) < 2:
        raise UsageError(f"{path} leaves fewer than two classes.")
    return subset, f"{subset_name} #{hashlib.sha256(str(subset).encode()).hexdigest()[:12]}"


def _read_class_list(path: Path, known: Collection[str]) -> list[str]:
    def class_name(cell: str) -> str:
        return cell if cell in known else cell.partition(" ")[0]  # an id may be followed by words

    headings = ("class", "name", "wnid", "synset", "id", "label")
    table = read_table(path, headings, lambda cell: class_name(cell) in known)
    column = table.select_column(
        table.columns(),
        lambda column: any(class_name(cell) in known for cell in column.cells),
        lambda column: not column.counts_rows(),
        what="classes",
        advice="keep one",
    )
    return list(map(class_name, column.cells))
