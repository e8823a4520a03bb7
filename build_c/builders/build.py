"""`build_c.build` and `reproduce`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from build_c import checks
from build_c.builders.pipeline import build_into
from build_c.builders.planning.options import specify, specify_again
from build_c.builders.planning.spec import BuildSpec, Execution
from build_c.checks import AnyPath
from build_c.manifests.manifest import Manifest
from build_c.variants import Names, Severities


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
    recipe: AnyPath | None = None,
    noise_matrix: AnyPath | None = None,
    manifest_only: bool = False,
    plugin: AnyPath | Iterable[AnyPath] | None = None,
    title: str | None = None,
    license: str | None = None,
    author: str | Iterable[str] | None = None,
    description: AnyPath | None = None,
    **options: Any,
) -> Path:
    """Build, resume or extend a dataset and return its folder.

    `suite` is a build command's name or a name that `pack --as` takes; the rest are that command's options.
    """
    options |= {
        "source": source, "labels": labels, "annotations": annotations, "split": split, "limit": limit,
        "subset": subset, "skip_bad": skip_bad, "resolution": resolution, "recipe": recipe, "plugin": plugin,
        "noise_matrix": noise_matrix, "corruptions": corruptions, "severities": severities, "seed": seed,
        "format": format, "shard_size": shard_size, "title": title, "license": license, "author": author,
        "description": description,
    }  # fmt: skip
    spec = specify(suite, options)
    return build_into(_folder(out, spec), spec, Execution.checked(workers, scheduler), bool(manifest_only)).root


def reproduce(
    manifest: Manifest,
    *,
    out: AnyPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Path:
    """Rebuild all or part of a manifest's dataset. A shard that comes out otherwise is an error."""
    spec = specify_again(manifest, options)
    return build_into(_folder(out, spec), spec, Execution.checked(workers, scheduler)).root


def _folder(out: AnyPath | None, spec: BuildSpec) -> Path:
    return (checks.path("--out", None if out == "" else out) or Path(spec.suite.out)).absolute()
