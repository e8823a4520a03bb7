"""Pair each image with its segmentation mask (`--masks`), and keep masks from being taken for images."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.manifests.images import is_image_member
from build_c.sources.filenames import (
    folder_of,
    has_image_word,
    has_mask_word,
    is_archive,
    is_images_folder,
    log_skipped,
    stem_of,
)
from build_c.sources.folders import all_files
from build_c.sources.images import AnnotatedImage, check_decodes, check_rotation_is_known, read_header
from build_c.sources.locations import DiskFile, SourceFile, SourceImage, UnreadableImage, full_path, holds_pixels
from build_c.sources.names import NameIndex, parse_name
from build_c.sources.samples import Location, Sample

CITYSCAPES_IMAGE = "_leftimg8bit"
# What a mask's name may add to its image's, the preferred one first.
_MASK_SUFFIXES = (
    "_gtfine_labeltrainids", "_gtfine_labelids", "_gtcoarse_labeltrainids", "_gtcoarse_labelids", "",
    *(mark + word for word in ("seg", "mask", "segmentation", "label", "labels", "gt") for mark in "_-."),
)  # fmt: skip
_OTHER_ANNOTATION_SUFFIXES = ("_gtfine_color", "_gtfine_instanceids", "_parts_1", "_parts_2")  # Cityscapes, ADE20K
_IMAGE_SUFFIX = re.compile(rf"({CITYSCAPES_IMAGE}|[_.-](image|img|input|rgb|sat))\Z", re.IGNORECASE)
_JPEG = (".jpg", ".jpeg")

_NO_MASK = "it has no mask"
_OTHER_SIZE = "its mask has another size"


class _CheckedMask(NamedTuple):
    """The location of a mask. If there is a `problem`, reading it fails, so that `--skip-bad` skips its `image`."""

    file: SourceFile
    image: str
    problem: str

    @property
    def path(self) -> str:
        return self.file.path

    def describe(self) -> str:
        return self.file.describe()

    def read(self) -> bytes:
        if self.problem:
            raise UnreadableImage(self.image, self.problem)
        content = self.file.read()
        check_decodes(content, self.describe())
        return content


def is_mask_member(kind: str) -> bool:
    """Return whether an extra such as `mask.png` or `seg.png` is a mask."""
    return is_image_member(kind) and has_mask_word(kind)


def add_masks(images: list[SourceImage], folder: Path, scratch: Path) -> list[SourceImage]:
    """Return the images that are not masks themselves, each with its mask as an extra if it has one."""
    if not (folder.is_dir() or (folder.is_file() and is_archive(folder.name))):
        raise UsageError(f"There is no folder or archive {folder} for --masks.")
    masks = {name: file for name, file in all_files(folder, scratch).items() if is_image_member(name)}
    image_paths = _real_paths(image.location for image in images)
    if set(image_paths) <= set(_real_paths(masks.values())):  # one folder holds both
        masks = {name: masks[name] for name in _likely_masks(list(masks), png_beside_jpeg=True)}
    mask_paths = set(_real_paths(masks.values()))
    images = [image for image, path in zip(images, image_paths, strict=True) if path not in mask_paths]

    pairs = _pair(images, list(masks))
    if not pairs:
        raise UsageError(
            f"No mask in {folder} is named after an image. It holds {some_of(list(masks), 3) or 'no masks'}, "
            f"and the source holds {some_of([image.name for image in images], 3) or 'nothing else'}."
        )
    log_skipped(sorted(masks.keys() - set(pairs.values())), f"file(s) of {folder} that are not the mask of any image")
    for position, name in pairs.items():
        kind = f"mask.{name.rpartition('.')[2].lower()}"
        others = (extra for extra in images[position].extras if not extra[0].startswith("mask."))
        images[position] = images[position]._replace(extras=(*others, (kind, masks[name])))
    return images


def _real_paths(files: Iterable[SourceFile]) -> list[str]:
    """Return paths that are equal for the same file, by whichever links its folder was reached."""
    real_path = cache(os.path.realpath)
    paths = (os.path.split(full_path(file)) for file in files)
    return [f"{real_path(folder)}/{name}" for folder, name in paths]


def _pair(images: list[SourceImage], masks: list[str]) -> dict[int, str]:
    """Return the name of each image's mask, by the image's position."""
    candidates = _mask_candidates(images, masks)
    pairs: dict[int, str] = {}
    # The suffix that most images have comes first, so that all get the same type of mask where that is possible.
    for suffix in sorted(candidates, key=lambda suffix: -len(candidates[suffix])):
        new = {position: found for position, found in candidates[suffix].items() if position not in pairs}
        for position, found in new.items():
            best = sorted(name for name, closeness in found.items() if closeness == max(found.values()))
            if len(best) > 1:
                raise UsageError(
                    f"The mask of {images[position].name} could be {best[0]} or {best[1]}. "
                    "Give --masks a folder with only one type of mask."
                )
            pairs[position] = best[0]
        if suffix and new:
            log.info(f"Taking {len(new):,} mask(s) named like {pairs[min(new)]}.")
    owners: dict[str, int] = {}
    for position, name in pairs.items():
        if owners.setdefault(name, position) != position:
            raise UsageError(
                f"{name} could be the mask of {images[owners[name]].name} or of {images[position].name}. "
                "Put the --masks in the same subfolders as their images."
            )
    return pairs


def _mask_candidates(images: list[SourceImage], masks: list[str]) -> dict[str, dict[int, dict[str, tuple[int, int]]]]:
    """For each suffix and image position, return the masks that fit, and how closely."""
    index = NameIndex.of_images(images)
    short_names = [_IMAGE_SUFFIX.sub("", stem_of(image.name)) for image in images]  # `a_img.jpg` has `a_mask.png`
    short_index = None
    if any(short != stem_of(image.name) for short, image in zip(short_names, images, strict=True)):
        short_index = NameIndex(short_names, [full_path(image.location) for image in images])

    candidates: dict[str, dict[int, dict[str, tuple[int, int]]]] = {suffix: {} for suffix in _MASK_SUFFIXES}
    for mask in masks:
        stem = stem_of(mask)
        for suffix in filter(stem.lower().endswith, _MASK_SUFFIXES):
            image_name = stem[: len(stem) - len(suffix)]
            match = index.match(image_name)
            if short_index and not match.positions:
                match = short_index.match(image_name)
            for position in match.positions:
                candidates[suffix].setdefault(position, {})[mask] = match.closeness
    return candidates


def check_no_masks_among(images: Sequence[SourceImage], classes: Sequence[str]) -> None:
    """Stop if some of the images look like masks. The folders of the user's listed `classes` never do."""
    files = {image.name: image.location for image in images}
    masks = [name for name in _likely_masks(list(files)) if set(name.split("/")[:-1]).isdisjoint(classes)]
    if not masks:
        return
    folders = {part for folder in set(map(folder_of, files)) for part in folder.split("/")}
    has_both_folders = any(map(has_image_word, folders)) and any(map(has_mask_word, folders))
    if has_both_folders or 4 * len(masks) >= len(files):
        holder = os.path.commonpath([_folder_or_archive(files[name]) for name in masks])
        raise UsageError(
            f"{len(masks):,} of the source's files look like masks, such as {masks[0]}. To copy them unchanged, "
            f"add --masks {shlex.quote(holder)}; to leave them out, pass only the images as --source. "
            "If their folder is a class, list the classes in a classnames.txt."
        )


def _folder_or_archive(file: SourceFile) -> Path:
    return Path(file.path).parent if isinstance(file, DiskFile) else Path(file.archive)


def _likely_masks(names: list[str], *, png_beside_jpeg: bool = False) -> list[str]:
    """Return the names that look like the masks of the others. With `png_beside_jpeg`, `a.png` is `a.jpg`'s."""
    parts = {name: parse_name(name) for name in names}
    all_folders = {path.folders for path in parts.values()}
    parents_of_images = {
        folders[:depth] for folders in all_folders for depth, folder in enumerate(folders) if has_image_word(folder)
    }
    mask_folder_parents = {
        folders: {folders[:depth] for depth, folder in enumerate(folders) if has_mask_word(folder)}
        for folders in all_folders
    }
    jpeg_stems = {path.stem for path in parts.values() if path.file.endswith(_JPEG)}
    stems = {stem for path in parts.values() for stem in (path.stem, _IMAGE_SUFFIX.sub("", path.stem))}
    suffixes = (*filter(None, _MASK_SUFFIXES), *_OTHER_ANNOTATION_SUFFIXES)

    masks = []
    for name, (folders, file, stem, _) in parts.items():
        in_mask_folder = mask_folder_parents[folders]
        is_twin_of_jpeg = stem in jpeg_stems and not file.endswith(_JPEG)
        if (
            in_mask_folder & parents_of_images
            or (is_twin_of_jpeg and (png_beside_jpeg or in_mask_folder))
            or (stem.endswith(suffixes) and any(stem[: -len(end)] in stems for end in filter(stem.endswith, suffixes)))
        ):
            masks.append(name)
    if masks or not any(is_images_folder(folders[-1]) for folders in all_folders if folders):
        return masks

    # `depth/a.png` beside `images/a.jpg`, whatever its folder is called.
    places = {name: (path.folders[:-1], path.stem) for name, path in parts.items() if path.folders}
    images = {name for name in places if is_images_folder(parts[name].folders[-1])}
    image_places = {places[name] for name in images}
    return [name for name in places if name not in images and places[name] in image_places]


def check_masks(
    samples: list[Sample], images: list[SourceImage], apply_exif: bool | None
) -> tuple[list[Sample], dict[str, str]]:
    """Give each image the size of its masks. A sample whose mask is missing or does not fit becomes unreadable.

    Return the samples, and what is wrong with those, by key.
    """
    kinds = Counter(kind for image in images for kind, _ in image.extras if is_mask_member(kind))
    [(usual_kind, _)] = kinds.most_common(1)
    checked, annotated, problems = [], [], {}
    for sample, image in zip(samples, images, strict=True):
        masks = {kind: file for kind, file in image.extras if is_mask_member(kind)}
        header = read_header(image.location)
        sizes = {mask.size for mask in map(read_header, masks.values()) if mask}
        name, problem = image.location.describe(), ""
        if not masks:
            problem, masks = _NO_MASK, {usual_kind: image.location}
            problems[sample.key] = f"{name} has no mask"
        elif header and (len(sizes) > 1 or not sizes <= {header.size, header.rotated_size}):
            problem = _OTHER_SIZE
            problems[sample.key] = f"{name} has another size than {some_of([f.describe() for f in masks.values()])}"
        elif header and sizes and not holds_pixels(image.location):
            location = AnnotatedImage(image.location, sizes.pop(), apply_exif)
            annotated.append((location, header))
            sample = sample.with_image(location)
        extras: dict[str, Location] = dict(sample.extras)
        extras |= {kind: _CheckedMask(file, name, problem) for kind, file in masks.items()}
        checked.append(sample._replace(extras=tuple(sorted(extras.items()))))
    check_rotation_is_known(annotated, "masks")
    return checked, problems
