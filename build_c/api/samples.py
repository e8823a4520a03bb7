"""The functions that give samples to your own loop."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from build_c import options
from build_c.checks import AnyPath
from build_c.options import ADDRESS, COUNT, NUMBER, SWITCH, TEXT, Option, given, public
from build_c.variants import Names

if TYPE_CHECKING:
    from build_c.evaluation.batches import Batches
    from build_c.readers.samples import Samples

Corruption = Annotated[Names, Option("A corruption, or a list of them to give one after another.")]
Severity = Annotated[int | None, Option("Its severity. Leave it out for clean.", NUMBER)]
Transform = Annotated[Callable[[Any], Any] | None, Option("A function that is applied to each image's uint8 array.")]
Extras = Annotated[bool, Option("Add a fourth item with the sample's other members, such as its mask.", SWITCH)]
Rank = Annotated[int, Option("This process's number, from 0.", NUMBER)]
WorldSize = Annotated[int, Option("The number of processes. Together they get every sample once.", COUNT)]


@public
def load(
    dir_or_repo: Annotated[AnyPath, Option("A dataset's folder, its repository as ORG/NAME, or its bucket.", ADDRESS)],
    corruption: Corruption,
    severity: Severity = None,
    *,
    transform: Transform = None,
    extras: Extras = False,
    rank: Rank = 0,
    world_size: WorldSize = 1,
    revision: options.Revision = None,
) -> "Samples":
    """Open the stored samples of a corruption, and verify them.

    From a repository or a bucket, only the shards that this rank reads are downloaded, into a cache.

    Returns:
        A map-style dataset of `(key, image, label)`, with `classes`. A missing label is -1.

    Example:
        >>> key, image, label = build_c.load("imagenet-c", "fog", 3)[0]
    """
    chosen = given(locals())
    from build_c.readers import samples

    return samples.load(chosen)


@public
def generate(
    suite: Annotated[str, Option("The name of a suite, as for `build`.", TEXT)],
    corruption: Corruption,
    severity: Severity = None,
    *,
    source: options.Source = None,
    transform: Transform = None,
    extras: Extras = False,
    rank: Rank = 0,
    world_size: WorldSize = 1,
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
    seed: options.Seed = None,
    plugin: options.Plugin = None,
    noise_matrix: options.NoiseMatrix = None,
    styles: options.Styles = None,
    style_weights: options.StyleWeights = None,
    format: options.Format = None,
    shard_size: options.ShardSize = None,
) -> "Samples":
    """Compute the samples that `load` would give after a build with these options. Nothing is stored.

    Each sample is computed when you ask for it, so a DataLoader's workers share the work.

    Returns:
        A map-style dataset of `(key, image, label)`, with `classes`.

    Example:
        >>> key, image, label = build_c.generate("imagenet", "fog", 3, source="val")[0]
    """
    chosen = given(locals())
    from build_c.readers import generator

    return generator.generate(chosen)


@public
def batches(
    dataset: options.Dataset = None,
    *,
    protocol: options.Protocol = None,
    transform: Transform = None,
    suite: options.Suite = None,
    source: options.Source = None,
    corruptions: options.Corruptions = None,
    severities: options.Severities = None,
    batch_size: options.BatchSize = None,
    rounds: options.Rounds = None,
    classes: options.Classes = None,
    per_class: options.PerClass = None,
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
    revision: options.Revision = None,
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
    shard_size: options.ShardSize = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "Batches":
    """Give the batches that `evaluate` shows a model under a protocol, in the same order. A stream needs no protocol.

    Returns:
        An iterable of batches with `images` (uint8 N×H×W×C, or the stacked results of `transform`), `labels`, `keys`,
        `corruptions`, `severities` and `reset`. After the last batch it has a `sequence_digest`.

    Example:
        >>> for batch in build_c.batches("imagenet-c", protocol="continual", severities=3):
        ...     images, labels = batch.images, batch.labels
    """
    chosen = given(locals(), "transform")
    from build_c.evaluation.batches import Batches

    return Batches(chosen, transform)
