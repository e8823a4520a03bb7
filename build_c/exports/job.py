"""A running export, and what all export formats share: reading samples, and naming and writing files."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from build_c.errors import UsageError
from build_c.files import errors_naming
from build_c.manifests.dataset import Dataset
from build_c.manifests.layouts import StoredSample
from build_c.recipes.recipe import Corruption
from build_c.recipes.registry import known_recipe
from build_c.sources.keys import original_name
from build_c.variants import Variant

MASKS_FOLDER = "masks"
EXTRAS_FOLDER = "extras"

_UNSAFE_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]|(\A|[. ])\Z|\A(con|prn|aux|nul|com[0-9]|lpt[0-9]) *(\.|\Z)', re.I)


@dataclass(frozen=True)
class ExportJob:
    """What an export format reads from, and where it writes."""

    dataset: Dataset
    out: Path
    partial: bool  # whether to go on if the usual loader would misread the result
    on_progress: Callable[[int], object]

    def samples(self, variant: Variant) -> Iterator[StoredSample]:
        """Yield a variant's samples. Each shard is verified before it is read."""
        for shard in self.dataset.shards_by_variant[variant]:
            yield from self.dataset.reader(shard)
            self.on_progress(shard.samples)

    def check_partial(self, problem: str, notes: str) -> None:
        """Stop because of a `problem` for the usual loader, unless the user will read the file of `notes`."""
        if not self.partial:
            raise UsageError(f"{problem} Export the whole set, or add --partial and read {notes}.")

    def corruption(self, variant: Variant) -> Corruption | None:
        """Return the recipe's declaration of a variant's corruption, if this version of build-c has it."""
        manifest = self.dataset.manifest
        recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
        return recipe.by_name.get(variant.corruption) if recipe else None

    def write(self, name: str | Path, content: bytes) -> None:
        """Write a new file. It is an error if the name is taken."""
        path = self.out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with errors_naming(path), path.open("xb") as file:
            file.write(content)

    def write_extras(self, sample: StoredSample, stem: str) -> None:
        """Write a sample's mask and other extras. They are the same in every variant, so call this once."""
        for member in sample.members.keys() & self.dataset.manifest.source.extras:
            kind, _, extension = member.partition(".")
            if kind == "mask" and extension:  # mmsegmentation pairs a mask and an image by their relative path
                self.write(f"{MASKS_FOLDER}/{stem}.{extension}", sample.members[member])
            else:
                self.write(f"{EXTRAS_FOLDER}/{stem}.{member}", sample.members[member])


def file_stem(key: str) -> str:
    """Return a key's original path, without the extension. Parts that are not safe file names stay escaped."""
    return "/".join(original_name(part) if is_safe_name(original_name(part)) else part for part in key.split("/"))


def is_safe_name(name: str) -> bool:
    """Return whether a file name stays inside its folder, and is allowed on Windows."""
    return not _UNSAFE_NAME.search(name)
