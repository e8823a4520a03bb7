"""`build_c.evaluate`, and the `eval` command's way from its options to a feed."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from build_c import checks
from build_c.api.finding import find_manifest
from build_c.errors import UsageError, unknown_name
from build_c.evaluation import loop as evaluation
from build_c.evaluation.loop import Images, Request
from build_c.evaluation.models.loading import name_of
from build_c.evaluation.models.model import Placement
from build_c.evaluation.selection import chosen_attacks
from build_c.manifests.dataset import WORK_FOLDER, open_dataset
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.readers.stored import StoredFeed
from build_c.recipes.variant_choice import choose_among
from build_c.scores.loading import score_file
from build_c.scores.records.origin import Origin
from build_c.suites.catalogue import SUITES, find_suite
from build_c.variants import Names

_PRECISIONS = {"float32": "", "float16": "float16", "bfloat16": "bfloat16"}  # as the results record them
_CHOOSING = ("corruptions", "severities")
_LOCATING = ("source", "labels", "annotations", "masks", "clean", "plugin", "noise_matrix", "styles", "style_weights")
_WITH_A_MANIFEST = (*_CHOOSING, *_LOCATING, "revision", "workers", "scheduler")
_FOR_A_BUILD_ONLY = ("manifest_only", "title", "license", "author", "description")


def evaluate(
    model: object, dataset: checks.AnyPath | None = None, *, out: checks.AnyPath | None = None, **options: Any
) -> dict[str, Any]:
    """Run a model as `build-c eval` does, with its options as arguments, and return what `score --json` prints.

    `model` is a `torch.nn.Module`, a function of a uint8 batch, or anything that `--model` takes. The images are
    those of `dataset` (a folder, or with `source=` a manifest), or else of `suite=`. Nothing is kept without `out`.
    """
    with tempfile.TemporaryDirectory(prefix="build-c-") as folder:
        results = checks.path("out", out) or Path(folder, "results.csv")
        run_evaluation(model, dataset, results, **options)
        return score_file(results).as_json()


def run_evaluation(
    model: object,
    dataset: checks.AnyPath | None,
    out: Path,
    *,
    suite: str | None = None,
    name: str | None = None,
    device: object = None,
    precision: object = None,
    batch_size: int | None = None,
    metric: str | None = None,
    classes: checks.AnyPath | None = None,
    attacks: Names = None,
    per_class: int | None = None,
    ignore_label: int | None = None,
    **options: Any,
) -> None:
    label = name_of(model) if name is None else " ".join(checks.text("--name", name).split())
    if not label:
        raise UsageError(f"{'--model' if name is None else '--name'} is empty.")
    request = Request(
        model,
        label,
        out,
        Placement(str(device or ""), _precision(precision)),
        checks.count("--batch-size", batch_size),
        None if metric is None else checks.text("--metric", metric),
        checks.path("--classes", classes),
        chosen_attacks(attacks),
        checks.count("--per-class", per_class),
        None if ignore_label is None else checks.whole_number("--ignore-label", ignore_label, 0),
    )
    given = {key: value for key, value in options.items() if value is not None and value is not False}
    if (dataset is None) == (suite is None):
        raise UsageError("Give either a dataset (a folder, or a manifest with --source) or --suite NAME.")
    if suite is not None:
        opened = partial(_of_suite, suite, given)
    else:
        address = checks.path_text("The dataset", dataset)
        opened = partial(_of_manifest if _is_to_compute(address, given) else _stored, address, given)
    evaluation.evaluate(request, opened)


def _precision(given: object) -> str:
    name = str(given or "float32").lower().removeprefix("torch.")
    name = {"half": "float16", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}.get(name, name)
    if name not in _PRECISIONS:
        raise unknown_name("precision", name, _PRECISIONS)
    return _PRECISIONS[name]


def _is_to_compute(address: str, options: Mapping[str, Any]) -> bool:
    path = Path(address).expanduser()
    if "source" in options:
        return True
    if path.is_file():  # a manifest, with or without its dataset around it
        has_shards = path.name == MANIFEST_NAME and any((path.parent / each).exists() for each in ("data", WORK_FOLDER))
        return not has_shards
    if path.exists():
        return open_dataset(path).is_manifest_only
    if not os.environ.get("BUILD_C_SOURCE"):
        raise UsageError(f"There is no folder {path}. A repository is pulled first, or computed with --source.")
    return True


def _refuse_others(options: Mapping[str, Any], taken: tuple[str, ...], why: str) -> None:
    known = {*_WITH_A_MANIFEST, *(option for suite in SUITES.values() for option in suite.options)}
    for key in sorted(options.keys() - set(taken)):
        raise UsageError(f"{checks.flag(key)} {why}.") if key in known else unknown_name("option", key, known)


@contextmanager
def _stored(folder: str, options: Mapping[str, Any], work: Path) -> Iterator[Images]:
    _refuse_others(options, (*_CHOOSING, "workers"), f"is for images that are computed; those of {folder} are stored")
    dataset = open_dataset(folder)
    origin, listed = Origin.of(dataset, model=""), dataset.manifest.variants
    recipe = origin.recipe_for(listed)
    chosen = choose_among(recipe, dataset.variants, options.get("corruptions"), options.get("severities"))
    threads = checks.count("--workers", options.get("workers"))
    yield Images(StoredFeed(dataset), chosen, listed, origin, decoding_threads=threads)


@contextmanager
def _of_manifest(address: str, options: Mapping[str, Any], work: Path) -> Iterator[Images]:
    from build_c.builders.planning.options import specify_again
    from build_c.builders.planning.spec import Execution
    from build_c.readers.computed import computed_feed

    _refuse_others(options, _WITH_A_MANIFEST, "is decided by the manifest; use --suite to choose it")
    manifest, path = find_manifest(address, options.get("revision")), Path(address).expanduser().resolve()
    name = path.parent.name if path.name == MANIFEST_NAME else path.name.partition("@")[0].removesuffix(".json")
    spec, execution = specify_again(manifest, options), Execution.checked(*map(options.get, ("workers", "scheduler")))
    with computed_feed(name, spec, execution, work) as feed:
        yield Images(feed, spec.variants, manifest.variants, Origin.of_manifest(manifest, name, model=""))


@contextmanager
def _of_suite(name: str, options: Mapping[str, Any], work: Path) -> Iterator[Images]:
    from build_c.builders.execution.receipts import ReceiptFolder
    from build_c.builders.planning.options import specify
    from build_c.builders.planning.spec import Execution
    from build_c.readers.computed import computed_feed

    suite = find_suite(name)
    if misplaced := [key for key in (*_FOR_A_BUILD_ONLY, "revision") if key in options]:
        raise UsageError(f"{checks.flag(misplaced[0])} has no use with --suite, which writes no dataset.")
    spec = specify(suite.name, {"format": suite.computed_format, **options})
    execution = Execution.checked(*map(options.get, ("workers", "scheduler")))
    receipts = ReceiptFolder(work)
    remembers_source = not receipts.is_empty()
    if remembers_source and (begun := receipts.unfinished()):
        before, now = (f"{each.suite} under the recipe {each.recipe}" for each in (begun.settings, spec.settings))
        if before != now:
            raise UsageError(f"{work.parent} was begun with {before}; choose another --out.")
    with computed_feed(suite.out, spec, execution, work) as feed:
        facts, settings = feed.facts, spec.settings
        is_part = bool(settings.limit or spec.subset)
        origin = Origin.unfinished(settings, facts.name, model="", partial=is_part, plan=facts.identity)
        chosen = [variant for variant in facts.variants if variant in spec.variants]
        yield Images(feed, chosen, facts.variants, origin, remembers_source)
