"""`build_c.load`: stored samples, from a folder or a repository."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from build_c import checks
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import open_dataset
from build_c.readers.samples import Samples, Transform, in_given_order, share_of
from build_c.readers.stored import stretches, verified_runs
from build_c.recipes.catalogue import known_recipe
from build_c.variants import Names

if TYPE_CHECKING:
    from build_c.hub.cache import CachedRepository

_REPOSITORY = re.compile(r"\w+://.+|(huggingface|hf)\.co/.+|\w[\w.-]*/\w[\w.-]*(@.+)?")


def load(
    dir_or_repo: checks.AnyPath,
    corruption: Names,
    severity: int | None = None,
    *,
    rank: int = 0,
    world_size: int = 1,
    revision: str | None = None,
    transform: Transform | None = None,
    extras: bool = False,
) -> Samples:
    """The verified samples of a corruption at one severity, as (key, uint8 array, label or -1).

    A list of corruptions gives one after another. `transform` is applied to each array. With `extras`, a fourth
    item holds the sample's other members, such as its mask.

    The result has a length and `classes`, and can be indexed, iterated, or given to a PyTorch DataLoader. The ranks
    of `world_size` get every sample once between them. From a repository (`ORG/NAME`, at `revision`), only the
    shards that this rank reads are fetched, into a cache.
    """
    share_of(0, rank, world_size)  # a wrong call should not wait for the network
    cached = _repository(dir_or_repo, None if revision is None else checks.text("revision", revision))
    dataset = cached.dataset if cached else open_dataset(dir_or_repo)
    dataset.require_shards()
    manifest = dataset.manifest
    recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
    positions = share_of(manifest.source.samples, rank, world_size)
    variants = in_given_order(recipe, dataset.variants, corruption, severity)
    wanted = [stretch for variant in variants for stretch in stretches(dataset, variant, positions)]
    if cached:
        cached.fetch(list(dict.fromkeys(shard for shard, _ in wanted)))
    return Samples(manifest.settings, manifest.classes, verified_runs(dataset.root, wanted), transform, extras)


def _repository(name: checks.AnyPath, revision: str | None) -> "CachedRepository | None":
    if not isinstance(name, str) or not _REPOSITORY.fullmatch(name) or Path(name).exists():
        if revision is not None:
            raise UsageError(f"A revision belongs to a repository, but {name} is read as a folder.")
        return None
    from build_c.hub.cache import open_cached  # the Hub's client is slow to import

    try:
        return open_cached(name, revision)
    except BuildCError as error:
        if "://" in name:
            raise
        raise type(error)(f"There is no folder {name}, so the Hub was asked. {error}") from None
