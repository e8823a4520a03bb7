"""`build_c.build` and `reproduce`: from a caller's options to an order for the pipeline."""

import os
from os import PathLike
from pathlib import Path
from typing import Literal, cast

from build_c.builders.order import Order
from build_c.builders.pipeline import carry_out
from build_c.builders.prepare import SIDES
from build_c.builders.sources.listing import SourceRequest
from build_c.builders.suites import SUITES, Suite, find_suite
from build_c.corruptions.variants import CLEAN, Names, Severities, checked_seed, choose, choose_among, steps
from build_c.errors import BuildCError, UsageError, unknown_name
from build_c.manifests.manifest import DATA_VERSION, Manifest, Settings

AnyPath = str | PathLike[str]


def build(
    suite: str = "imagenet",
    *,
    source: AnyPath | None = None,
    out: AnyPath | None = None,
    corruptions: Names = None,
    severities: Severities = None,
    seed: int = 0,
    format: str | None = None,
    limit: int | None = None,
    subset: AnyPath | None = None,
    shard_size: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    skip_bad: bool = False,
    labels: AnyPath | None = None,
    annotations: AnyPath | None = None,
    split: str | None = None,
    resolution: int | None = None,
    recipe: str | None = None,
    noise_matrix: AnyPath | None = None,
) -> Path:
    """Build, resume or extend a dataset and return its folder.

    `suite` is a build command's name or a name that `pack --as` takes; the rest are that command's options.
    """
    declared = find_suite(suite, resolution, recipe)
    if declared.recipe is None and (corruptions or severities or seed or format):
        raise UsageError(f"{declared.name} is packed as it is: it takes no corruptions, severities, seed or format.")
    settings = Settings(
        suite=declared.name,
        recipe=declared.recipe,
        resize=declared.resize,
        split=_split(declared, split),
        seed=checked_seed(seed),
        format=_format(format or declared.format),
        shard_size=1,
        limit=limit,
    )
    order = Order(
        declared,
        _source_request(settings, source, labels, annotations),
        Path(out or declared.out).expanduser().absolute(),
        settings,
        choose(declared.recipe, corruptions, severities) if declared.recipe else (CLEAN,),
        shard_size=shard_size,
        subset=_path(subset),
        workers=workers,
        scheduler=scheduler,
        skip_bad=skip_bad,
        noise_matrix=_path(noise_matrix),
    )
    return carry_out(order).root


def reproduce(
    manifest: Manifest,
    *,
    source: AnyPath | None = None,
    out: AnyPath | None = None,
    corruptions: Names = None,
    severities: Severities = None,
    workers: int | None = None,
    scheduler: str | None = None,
    labels: AnyPath | None = None,
    annotations: AnyPath | None = None,
    noise_matrix: AnyPath | None = None,
) -> Path:
    """Rebuild all or part of a manifest's dataset. A shard that comes out otherwise is an error."""
    settings = manifest.settings
    if manifest.data_version != DATA_VERSION:
        raise BuildCError(
            f"The manifest has data_version {manifest.data_version}, which this build-c does not know "
            f"(it has {DATA_VERSION}); upgrade build-c."
        )
    if settings.suite not in SUITES or settings.resize not in (None, *SIDES):
        raise BuildCError(f"This build-c does not know how the manifest's {settings.suite} is made; upgrade build-c.")
    variants = choose_among(settings.recipe, manifest.variants, corruptions, severities)
    for variant in variants if settings.recipe else ():
        steps(str(settings.recipe), variant)  # refuses a name that this version lacks
    order = Order(
        SUITES[settings.suite],
        _source_request(settings, source, labels, annotations),
        Path(out or SUITES[settings.suite].out).expanduser().absolute(),
        settings,
        variants,
        reproduces=manifest,
        workers=workers,
        scheduler=scheduler,
        noise_matrix=_path(noise_matrix),
    )
    return carry_out(order).root


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _source_request(
    settings: Settings, source: AnyPath | None, labels: AnyPath | None, annotations: AnyPath | None
) -> SourceRequest:
    if settings.suite == "demo":
        if source is not None:
            raise UsageError("demo brings its own photographs; use imagenet or folder with --source.")
    elif source is None:
        source = os.environ.get("BUILD_C_SOURCE") or None
    elif source == "":
        raise UsageError("--source is empty; give a folder, a file or hf://datasets/ORG/NAME.")
    named = None if source is None else os.fspath(source)
    return SourceRequest(settings.suite, named, settings.split, _path(labels), _path(annotations))


def _split(suite: Suite, split: str | None) -> Literal["test", "train"] | None:
    if "test" not in suite.whole:
        if split is not None:
            raise UsageError(f"{suite.name} has no choice of --split.")
        return None
    name = {"val": "test", "validation": "test"}.get(typed := (split or "test").lower(), typed)
    if name not in suite.whole:
        raise unknown_name("split", name, ("test", "train"))
    return cast(Literal["test", "train"], name)


def _format(name: str) -> Literal["jpeg", "png"]:
    if name.lower() not in ("jpeg", "jpg", "png"):
        raise unknown_name("format", name, ("jpeg", "png"))
    return "png" if name.lower() == "png" else "jpeg"
