"""From one sample to its members in each variant: the one path that every sink is fed by."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from build_c.builders.storage.encoding import ENCODERS
from build_c.errors import BuildCError
from build_c.manifests.manifest import Settings
from build_c.recipes.plugins import PluginError
from build_c.recipes.preparation import Preparation, UnfitImage, prepared
from build_c.recipes.recipe import Recipe
from build_c.recipes.render import Renderer
from build_c.sources.containers.locations import UnreadableImage
from build_c.sources.formats.images import decode
from build_c.sources.listing import Location, ReleasedFiles, Sample
from build_c.variants import CLEAN, Variant

Pixels = NDArray[np.uint8]

_LEAST_KEPT_BYTES = 10_000  # a smaller image is read from its source as soon
_SPARE_BYTES = 2_000_000_000  # on the disk


class Made(NamedTuple):
    """A sample in one variant: its pixels before encoding, its image members, and perhaps what those decode to."""

    pixels: Pixels
    images: dict[str, bytes]
    decoded: Pixels | None = None


MakeVariants = Callable[[Sample, Pixels], Iterator[Made]]


@dataclass(frozen=True)
class Maker:
    """Computes the variants from the source image. It is pickled for the workers, with the recipe itself.

    Prepared images are kept in the folder `kept`, if there is one, for when each is asked for again and again.
    """

    settings: Settings
    recipe: Recipe | None
    preparation: Preparation | None = None
    upright: bool = False
    outside: Mapping[str, Any] = field(default_factory=dict)
    kept: Path | None = None

    def read(self, sample: Sample) -> Pixels:
        """What the variants are made from, and what the manifest has a digest of."""
        if not self.kept:
            return self._prepared(sample.location)
        path = self.kept / xxhash.xxh3_128_hexdigest(sample.key.encode())
        if path.exists():
            found: Pixels = np.load(path)
            return found
        pixels = self._prepared(sample.location)
        if pixels.nbytes > _LEAST_KEPT_BYTES and shutil.disk_usage(self.kept).free > _SPARE_BYTES:
            np.save(unfinished := self.kept / f"{uuid.uuid4().hex}.npy", pixels)
            unfinished.replace(path)
        return pixels

    def for_variants(self, variants: Sequence[Variant], *, decoding: bool = False) -> MakeVariants:
        """With `decoding`, the encoder also gives the decoded pixels, much sooner than a decoder would."""
        assert self.recipe
        renderer = Renderer(self.recipe, variants, self.settings.seed, self.outside)
        encode = ENCODERS[self.settings.format]
        members = [self.settings.image_members(variant) for variant in variants]

        def make(sample: Sample, source: Pixels) -> Iterator[Made]:
            try:
                for names, pixels in zip(members, renderer.render(source, sample.key), strict=True):
                    decoded = np.empty(pixels.shape, np.uint8) if decoding else None
                    if len(names) == 1:
                        files = [encode(pixels, decoded)]
                    else:
                        files = list(map(encode, pixels, repeat(None) if decoded is None else decoded))
                    yield Made(pixels, dict(zip(names, files, strict=True)), decoded)
            except PluginError as error:
                raise PluginError(f"{error} The image was {sample.location.describe()}.") from error.__cause__

        return make

    def _prepared(self, location: Location) -> Pixels:
        image = decode(location, grey=bool(self.recipe and self.recipe.grey), upright=self.upright)
        try:
            return np.asarray(prepared(image, self.preparation))
        except UnfitImage as error:
            raise UnreadableImage(location.describe(), str(error)) from None


class Packer(Maker):
    """Stores a test set's files as they are. Their bytes stand in for their pixels."""

    def read(self, sample: Sample) -> Pixels:
        decode(sample.location, grey=False, upright=False)  # only to prove it readable
        return np.frombuffer(sample.location.read(), np.uint8)

    def for_variants(self, variants: Sequence[Variant], *, decoding: bool = False) -> MakeVariants:
        return lambda _, content: iter([Made(content, {self.settings.extension: content.tobytes()})])


@dataclass(frozen=True, kw_only=True)
class ReleasePacker(Maker):
    """Stores a released benchmark's files as they are. Clean images that it lacks are made as in a build."""

    files: ReleasedFiles

    def read(self, sample: Sample) -> Pixels:
        """Nothing is common to the variants but the name; the shards' own hashes guard the files."""
        return np.frombuffer(sample.key.encode(), np.uint8)

    def for_variants(self, variants: Sequence[Variant], *, decoding: bool = False) -> MakeVariants:
        return lambda sample, _: (self._made(variant, sample) for variant in variants)

    def _made(self, variant: Variant, sample: Sample) -> Made:
        location = self.files.locate(variant, sample)
        try:
            if variant == CLEAN and self.files.clean_is_source:
                pixels = self._prepared(location)
            elif shape := getattr(location, "shape", None):
                pixels = np.frombuffer(location.read(), np.uint8).reshape(shape)
            else:
                content = self.files.checked_bytes(location)
                return Made(np.frombuffer(content, np.uint8), {self.settings.extension: content})
        except UnreadableImage as error:
            raise BuildCError(f"{error} Fetch it again, or leave out {variant.corruption}.") from None
        return Made(pixels, {self.settings.extension: ENCODERS[self.settings.format](pixels)})
