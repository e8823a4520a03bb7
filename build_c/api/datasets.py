"""The functions that make, share and export a dataset."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from build_c import checks, options
from build_c.checks import AnyPath
from build_c.options import (
    ADDRESS,
    CARD,
    PATH,
    PATH_OR_NAME,
    STORAGE,
    SWITCH,
    TEXT,
    TEXTS,
    Option,
    ValueType,
    given,
    public,
)

if TYPE_CHECKING:
    from build_c.remote.pull import PullResult
    from build_c.remote.push import PushResult

Out = Annotated[
    AnyPath | None,
    Option(
        "A folder, hf://datasets/ORG/NAME, s3://… or gs://…. A rerun resumes. Default: named after the suite.",
        PATH_OR_NAME,
        "DIR",
    ),
]
Folder = Annotated[AnyPath, Option("A dataset's folder.", ValueType(lambda _, value: checks.path("DIR", value)))]
Repository = Annotated[str, Option("A repository on the Hub as ORG/NAME, or s3://… or gs://….", TEXT)]
Public = Annotated[bool, Option("On the Hub: let anyone read it.", SWITCH, heading=STORAGE)]
AcceptImagenetTerms = Annotated[
    bool, Option("With --public: publish ImageNet's images behind a gate with its terms.", SWITCH, heading=STORAGE)
]


@public
def build(
    suite: Annotated[str, Option("The name of a build command, or a name that `pack --as` takes.", TEXT)] = "imagenet",
    *,
    source: options.Source = None,
    images: options.Images = None,
    out: Out = None,
    corruptions: options.Corruptions = None,
    severities: options.Severities = None,
    labels: options.Labels = None,
    annotations: options.Annotations = None,
    masks: options.Masks = None,
    clean: options.Clean = None,
    split: options.Split = None,
    edition: options.Edition = None,
    label_column: options.LabelColumn = None,
    image_member: options.ImageMember = None,
    exif: options.Exif = None,
    range: options.Range = None,
    background: options.Background = None,
    limit: options.Limit = None,
    subset: options.Subset = None,
    skip_bad: options.SkipBad = False,
    recipe: options.Recipe = None,
    resolution: options.Resolution = None,
    keep_size: options.KeepSize = False,
    difficulty: options.Difficulty = None,
    speed: options.Speed = None,
    seed: options.Seed = None,
    plugin: options.Plugin = None,
    noise_matrix: options.NoiseMatrix = None,
    styles: options.Styles = None,
    style_weights: options.StyleWeights = None,
    format: options.Format = None,
    quality: options.Quality = None,
    shard_size: options.ShardSize = None,
    layout: Annotated[str | None, Option("The name of a layout. Default: the suite's.", TEXT)] = None,
    manifest_only: Annotated[bool, Option("Write only the card and manifest.", SWITCH, heading=STORAGE)] = False,
    public: Public = False,
    accept_imagenet_terms: AcceptImagenetTerms = False,
    title: Annotated[str | None, Option("The dataset's name.", TEXT, "T", CARD)] = None,
    license: Annotated[str | None, Option("Such as cc-by-4.0.", TEXT, "L", CARD)] = None,
    author: Annotated[str | Iterable[str] | None, Option("You may give several.", TEXTS, "A", CARD)] = None,
    description: Annotated[AnyPath | None, Option("A text file.", PATH, "F", CARD)] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> Path | str:
    """Build a dataset, or resume, repair or extend one.

    A suite refuses an option that it has no use for. `build-c SUITE --help` lists the ones it takes.

    Returns:
        The dataset's folder, or its address if it went to the Hub or a bucket.

    Example:
        >>> folder = build_c.build("imagenet", source="val", corruptions="fog,snow", severities=[1, 3])
    """
    chosen = given(locals(), "suite")
    from build_c.builders import build as builder

    return builder.build(suite, chosen)


@public
def reproduce(
    manifest: Annotated[AnyPath, Option("A manifest, its folder, or its address.", ADDRESS)],
    *,
    source: options.Source = None,
    out: Out = None,
    corruptions: options.Corruptions = None,
    severities: options.Severities = None,
    labels: options.Labels = None,
    annotations: options.Annotations = None,
    masks: options.Masks = None,
    clean: options.Clean = None,
    revision: options.Revision = None,
    plugin: options.Plugin = None,
    noise_matrix: options.NoiseMatrix = None,
    styles: options.Styles = None,
    style_weights: options.StyleWeights = None,
    public: Public = False,
    accept_imagenet_terms: AcceptImagenetTerms = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> Path | str:
    """Rebuild all or part of a dataset from its manifest, and prove that it is identical.

    Returns:
        The dataset's folder, or its address if it went to the Hub or a bucket.

    Example:
        >>> folder = build_c.reproduce("imagenet-c/manifest.json", source="val", out="rebuilt")
    """
    chosen = given(locals(), "manifest", "revision")
    from build_c.builders import build as builder
    from build_c.remote.lookup import find_manifest

    return builder.reproduce(find_manifest(manifest, revision), chosen)


@public
def push(
    dir: Folder,
    repo: Repository,
    *,
    public: Public = False,
    accept_imagenet_terms: AcceptImagenetTerms = False,
    manifest_only: Annotated[bool, Option("Publish the card and manifest, and no images.", SWITCH)] = False,
    dry_run: Annotated[bool, Option("List the files and send nothing.", SWITCH)] = False,
) -> "PushResult":
    """Publish a dataset on the Hugging Face Hub, privately by default, or in a bucket. A rerun resumes.

    Returns:
        What was published, with the fields of `push --json`.

    Example:
        >>> pushed = build_c.push("imagenet-c", "my-lab/imagenet-c", manifest_only=True)
    """
    chosen = given(locals(), "dir", "repo")
    from build_c.remote import push as remote

    return remote.push(Path(dir), repo, **chosen)


@public
def pull(
    repo: Repository,
    *,
    out: Annotated[AnyPath, Option("A new folder, or an earlier pull to add to.", PATH, "DIR")],
    corruptions: options.Corruptions = None,
    severities: options.Severities = None,
    revision: options.Revision = None,
    digest: Annotated[str | None, Option("Stop unless the dataset has this digest.", TEXT, "HEX")] = None,
) -> "PullResult":
    """Download all or part of a published dataset, and check every hash. A rerun resumes or repairs.

    Returns:
        What was fetched, with the fields of `pull --json`.

    Example:
        >>> pulled = build_c.pull("my-lab/imagenet-c", out="pulled", corruptions="fog")
    """
    chosen = given(locals(), "repo")
    from build_c.remote import pull as remote

    return remote.pull(repo, **chosen)


@public
def export(
    dir: Folder,
    *,
    out: Annotated[AnyPath, Option("An empty or new folder.", PATH, "DIR")],
    partial: Annotated[
        bool, Option("Also export a part that the usual loaders would misread, with a file of its labels.", SWITCH)
    ] = False,
    no_empty_folders: Annotated[bool, Option("The same as --partial.", SWITCH)] = False,
) -> Path:
    """Write a dataset in the form of its original release, for existing evaluation code.

    Returns:
        The new folder.

    Example:
        >>> folder = build_c.export("imagenet-c", out="exported")
    """
    from build_c.console import log
    from build_c.exports import export as exporter

    dataset = exporter.export(Path(dir), Path(out), partial=partial or no_empty_folders)
    log.info(f"Exported {dataset.manifest.source.samples:,} samples in {len(dataset.variants):,} variant(s) to {out}.")
    return Path(out)
