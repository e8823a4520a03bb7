"""Renderers: from a source's sample to its encoded images in each variant."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from msgspec.structs import replace

from build_c import checks
from build_c.builders.encoding import ENCODERS
from build_c.builders.spec import BuildSpec
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.layouts import Members
from build_c.manifests.manifest import Settings
from build_c.recipes.corruptor import Assets, Corruptor
from build_c.recipes.preprocessing import ImageSizeError, Preprocessing, preprocess
from build_c.recipes.recipe import KernelError, Pixels, Recipe
from build_c.recipes.selection import corruptions_in
from build_c.sources.images import decode
from build_c.sources.locations import UnreadableImage
from build_c.sources.samples import Listing, Location, ReleasedFiles, Sample
from build_c.variants import CLEAN, Variant

_USUAL_IMAGE = "image"  # it is stored as `<key>.jpg`, and an image called `left` as `<key>.left.jpg`
_MIN_CACHED_BYTES = 10_000  # a smaller image is read from its source as quickly
_SPARE_DISK_BYTES = 2_000_000_000


class RenderedSample(NamedTuple):
    """A sample's images in one variant."""

    pixels: list[Pixels]  # of each image, before encoding
    members: Members  # the encoded files
    decoded: Pixels | None = None  # what the files decode to, if that was asked for and there is one image


# From a sample and its source images to the sample in each variant.
Render = Callable[[Sample, list[Pixels]], Iterator[RenderedSample]]
_RenderImage = Callable[[Sample, str, Pixels], Iterator[RenderedSample]]


@dataclass(frozen=True)
class Renderer:
    """Corrupts and encodes source images. Workers get it by pickle, with the recipe itself."""

    settings: Settings
    recipe: Recipe | None
    preprocessing: Preprocessing | None = None
    upright: bool = False  # whether to apply EXIF rotation
    assets: Assets = field(default_factory=dict)
    cache: Path | None = None  # a folder for preprocessed images that will be read again
    fills_cache: bool = False

    def read(self, sample: Sample) -> list[Pixels]:
        """Return the images that the variants are made from. The manifest has a digest of them."""
        return [self._read_image(f"{sample.key}.{name}", location) for name, location in sample.images]

    def is_readable(self, sample: Sample) -> bool:
        try:
            self.read(sample)
            sample.unchanged_members()
        except UnreadableImage:
            return False
        return True

    def for_variants(self, variants: Sequence[Variant], *, decoding: bool = False) -> Render:
        """Return a function that renders these variants. An encoder gives the `decoding` much faster than a decoder."""
        render_image = self._image_renderer(variants, decoding)

        def render(sample: Sample, images: list[Pixels]) -> Iterator[RenderedSample]:
            names = [name for name, _ in sample.images]
            each_image = [render_image(sample, name, image) for name, image in zip(names, images, strict=True)]
            if names == [_USUAL_IMAGE]:
                return each_image[0]
            return (_joined(names, [next(rendered) for rendered in each_image]) for _ in variants)

        return render

    def _read_image(self, name: str, location: Location) -> Pixels:
        if not self.cache:
            return self._preprocessed(location)
        path = self.cache / xxhash.xxh3_128_hexdigest(name.encode())
        if path.exists():
            cached: Pixels = np.load(path)
            return cached
        pixels = self._preprocessed(location)
        is_wanted = self.fills_cache and pixels.nbytes > _MIN_CACHED_BYTES
        if is_wanted and shutil.disk_usage(self.cache).free > _SPARE_DISK_BYTES:
            temporary = self.cache / f"{uuid.uuid4().hex}.npy"
            np.save(temporary, pixels)
            temporary.replace(path)
        return pixels

    def _preprocessed(self, location: Location) -> Pixels:
        grey = bool(self.recipe and self.recipe.grey)
        image = decode(location, grey=grey, upright=self.upright, reading=self.settings.reading)
        try:
            return np.asarray(preprocess(image, self.preprocessing))
        except ImageSizeError as error:
            raise UnreadableImage(location.describe(), str(error)) from None

    def _image_renderer(self, variants: Sequence[Variant], decoding: bool) -> _RenderImage:
        assert self.recipe
        corruptor = Corruptor(self.recipe, variants, self.settings.seed, self.assets)
        encode = ENCODERS[self.settings.encoder]
        members_by_variant = [self.settings.image_members(variant) for variant in variants]

        def render_image(sample: Sample, name: str, image: Pixels) -> Iterator[RenderedSample]:
            rng_key = sample.key if name == _USUAL_IMAGE else f"{sample.key}.{name}"
            try:
                for members, pixels in zip(members_by_variant, corruptor.apply_all(image, rng_key), strict=True):
                    decoded = np.empty(pixels.shape, np.uint8) if decoding else None
                    if len(members) == 1:
                        files = {members[0]: encode(pixels, decoded)}
                    else:  # a sequence has a file for each frame
                        files = {
                            member: encode(pixels[frame], None if decoded is None else decoded[frame])
                            for frame, member in enumerate(members)
                        }
                    yield RenderedSample([pixels], files, decoded)
            except KernelError as error:
                where = dict(sample.images)[name].describe()
                raise KernelError(f"{error.message} The image was {where}.") from error.__cause__

        return render_image


def _joined(names: Sequence[str], images: Sequence[RenderedSample]) -> RenderedSample:
    joined = RenderedSample([], {})
    for name, image in zip(names, images, strict=True):
        prefix = "" if name == _USUAL_IMAGE else f"{name}."
        joined.pixels.extend(image.pixels)
        joined.members.update((prefix + member, content) for member, content in image.members.items())
    return joined


class Packer(Renderer):
    """Stores a test set's files as they are. Their bytes take the place of their pixels."""

    def _read_image(self, name: str, location: Location) -> Pixels:
        decode(location, grey=False, upright=False)  # only to prove that it is readable
        return np.frombuffer(location.read(), np.uint8)

    def _image_renderer(self, variants: Sequence[Variant], decoding: bool) -> _RenderImage:
        def render_image(sample: Sample, name: str, content: Pixels) -> Iterator[RenderedSample]:
            yield RenderedSample([content], {self.settings.extension: content.tobytes()})

        return render_image


@dataclass(frozen=True, kw_only=True)
class ReleasePacker(Renderer):
    """Stores a released benchmark's files as they are. If it has no clean images, they are made as in a build."""

    files: ReleasedFiles

    def read(self, sample: Sample) -> list[Pixels]:
        """The variants have only the key in common. The shards' own hashes guard the files."""
        return [np.frombuffer(sample.key.encode(), np.uint8)]

    def _image_renderer(self, variants: Sequence[Variant], decoding: bool) -> _RenderImage:
        return lambda sample, *_: (self._packed(variant, sample) for variant in variants)

    def _packed(self, variant: Variant, sample: Sample) -> RenderedSample:
        location = self.files.locate(variant, sample)
        try:
            if variant == CLEAN and self.files.clean_is_source:
                pixels = self._preprocessed(location)
            elif shape := getattr(location, "shape", None):  # a row of an array
                pixels = np.frombuffer(location.read(), np.uint8).reshape(shape)
            else:
                content = self.files.checked_bytes(location)
                return RenderedSample([np.frombuffer(content, np.uint8)], {self.settings.extension: content})
        except UnreadableImage as error:
            raise BuildCError(f"{error} Fetch it again, or leave out {variant.corruption}.") from None
        return RenderedSample([pixels], {self.settings.extension: ENCODERS[self.settings.encoder](pixels)})


def make_renderer(spec: BuildSpec, settings: Settings, listing: Listing, variants: Sequence[Variant]) -> Renderer:
    """Choose a build's renderer and load its assets. Its settings are the given ones, plus what the variants add."""
    suite, recipe = spec.suite, spec.suite.recipe
    if recipe is None:
        return Packer(settings, None)
    if listing.released:
        return ReleasePacker(settings, recipe, suite.preprocessing, files=listing.released)
    if listing.spatial and suite.preprocessing and not spec.reproduces:
        raise UsageError(
            f"The recipe {recipe.name} resizes the images, but their {listing.spatial} are copied unchanged; "
            "add --keep-size."
        )
    corruptions = corruptions_in(recipe, variants)
    assets, hashes = {}, dict(settings.assets)
    for asset in dict.fromkeys(asset for corruption in corruptions for asset in corruption.assets):
        assets[asset.option], found = asset.load(spec.asset_paths.get(asset.option))
        if changed := [name for name, sha256 in found.items() if hashes.get(name, sha256) != sha256]:
            raise BuildCError(
                f"{checks.flag(asset.option)} is not what the dataset was built with: the hash of {some_of(changed)} "
                f"is {found[changed[0]]}, not {hashes[changed[0]]}."
            )
        hashes.update(found)
    from_plugins = {name for plugin in recipe.plugins for name in plugin.corruptions}
    varying = {*settings.machine_dependent, *(each.name for each in corruptions if not each.portable)} - from_plugins
    settings = replace(settings, assets=dict(sorted(hashes.items())), machine_dependent=tuple(sorted(varying)))
    return Renderer(settings, recipe, suite.preprocessing, suite.source.upright, assets)
