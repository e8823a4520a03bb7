"""`--masks`: each image's mask, found by name and carried as it is."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from build_c.console import log, warn
from build_c.errors import UsageError, some_of
from build_c.manifests.pixels import is_picture
from build_c.sources.containers.folders import all_files
from build_c.sources.containers.locations import Annotated, File, Found, Stored, UnreadableImage, holds_pixels
from build_c.sources.containers.tree import is_archive, is_image, stem_of
from build_c.sources.formats.images import check_decodes, header_of
from build_c.sources.labels.image_names import Places, parts_of
from build_c.sources.labels.orientation import refuse_undecided
from build_c.sources.listing import Location, Sample
from build_c.sources.mask_names import MASK_SUFFIXES, holds_the_images, mask_stems, says_image, says_mask
from build_c.sources.notices import passing_over

_MISSING = "it has no mask"
_OTHER_SIZE = "its mask has another size"


class _Mask(NamedTuple):
    """With a `fault` it stops the build at its `image`, or `--skip-bad` leaves that out."""

    file: Stored
    image: str = ""
    fault: str = ""

    @property
    def path(self) -> str:
        return self.file.path

    def describe(self) -> str:
        return self.file.describe()

    def read(self) -> bytes:
        if self.fault:
            raise UnreadableImage(self.image, self.fault)
        check_decodes(content := self.file.read(), self.describe())
        return content


def is_mask_member(kind: str) -> bool:
    return is_picture(kind) and says_mask(kind)


def with_masks(images: list[Found], folder: Path, scratch: Path) -> list[Found]:
    """The images that are not themselves among the masks, each with its mask if it has one."""
    if not (folder.is_dir() or (folder.is_file() and is_archive(folder.name))):
        raise UsageError(f"There is no folder or archive {folder} for --masks.")
    masks = {name: file for name, file in all_files(folder, scratch).items() if is_picture(name)}
    own = _identities(image.location for image in images)
    if set(own) <= set(_identities(masks.values())):  # one folder holds both
        among = _masks_among(list(masks), twins=True) or _namesakes_of_images(list(masks))
        masks = {name: masks[name] for name in among}
    taken = set(_identities(masks.values()))
    images = [image for image, identity in zip(images, own, strict=True) if identity not in taken]
    chosen = _paired(images, list(masks))
    if not chosen:
        raise UsageError(
            f"No mask in {folder} is named after an image. It holds {some_of(list(masks), 3) or 'no masks'}, "
            f"and the source {some_of([image.name for image in images], 3) or 'nothing else'}."
        )
    passing_over(sorted(masks.keys() - set(chosen.values())), f"file(s) of {folder} that are no image's mask")
    for index, name in chosen.items():
        kind = f"mask.{name.rpartition('.')[2].lower()}"
        others = (extra for extra in images[index].extras if not extra[0].startswith("mask."))
        images[index] = images[index]._replace(extras=(*others, (kind, masks[name])))
    return images


def refuse_masks_as_images(images: Sequence[Found], classes: Sequence[str]) -> None:
    """`classes` are those that the user listed, and so no masks whatever they are called."""
    names = [image.name for image in images]
    masks = _masks_among(names) or _namesakes_of_images(names)
    masks = [name for name in masks if not set(name.split("/")[:-1]) & set(classes)]
    words = {folder for name in names for folder in name.split("/")[:-1]}
    in_folders = any(map(says_image, words)) and any(map(says_mask, words))
    if masks and (in_folders or 4 * len(masks) >= len(names)):
        files = {image.name: image.location for image in images}
        holder = os.path.commonpath([_holder(files[name]) for name in masks])
        raise UsageError(
            f"{len(masks):,} of the source's files look like masks, such as {masks[0]}. To carry them unchanged, "
            f"add --masks {shlex.quote(holder)}; to leave them out, pass only the images as --source. "
            "If their folder is a class, list the classes in a classnames.txt."
        )


def _holder(file: Stored) -> Path:
    """The folder or the archive that a file is in."""
    return Path(file.path).parent if isinstance(file, File) else Path(file.archive)


def _namesakes_of_images(names: list[str]) -> list[str]:
    """As `depth/a.png` is beside `images/a.jpg`, whatever its folder is called."""
    parts = {name: parts_of(name) for name in names}
    inside = {name for name, (folders, _) in parts.items() if folders and holds_the_images(folders[-1])}
    places = {name: (*folders[:-1], stem_of(file)) for name, (folders, file) in parts.items() if folders}
    taken = {places[name] for name in inside}
    return [name for name in places if name not in inside and places[name] in taken]


def fitted(samples: list[Sample], images: list[Found], turn: bool | None) -> list[Sample]:
    """Tie each image to the size of its masks. What lacks one, or does not fit it, is named."""
    kinds = Counter(kind for sample in samples for kind, _ in sample.extras if is_mask_member(kind))
    faults, seen, result = defaultdict(list), [], []
    for sample, image in zip(samples, images, strict=True):
        masks = {kind: file for kind, file in image.extras if is_mask_member(kind)}
        header, location = header_of(image.location), sample.location
        sizes = {found.size for found in map(header_of, masks.values()) if found}
        fault = "" if masks else _MISSING
        if header and sizes and (len(sizes) > 1 or not sizes <= {header.size, header.turned_size}):
            fault = _OTHER_SIZE
        elif header and sizes and not holds_pixels(image.location):
            location = Annotated(image.location, sizes.pop(), turn)
            seen.append((location, header))
        name = image.location.describe()
        if fault:
            files = some_of([file.describe() for file in masks.values()])
            faults[fault].append(f"{name} ({files})" if files else name)
        masks = masks or {kinds.most_common(1)[0][0]: image.location}
        extras: dict[str, Location] = dict(sample.extras) | {kind: _Mask(masks[kind], name, fault) for kind in masks}
        result.append(sample.with_image(location)._replace(extras=tuple(sorted(extras.items()))))
    refuse_undecided(seen, "masks")
    for fault, words in ((_MISSING, "no mask"), (_OTHER_SIZE, "a mask of another size")):
        if names := faults[fault]:
            warn(f"{len(names):,} image(s) have {words}, and need --skip-bad: {some_of(names)}.")
    return result


def _identities(files: Iterable[Stored]) -> list[str]:
    """The same for one file, by whichever path its folder was reached."""
    real = cache(os.path.realpath)
    paths = (os.path.split(file.path) if isinstance(file, File) else ("", file.describe()) for file in files)
    return [f"{real(folder)}/{name}" for folder, name in paths]


def _masks_among(names: list[str], *, twins: bool = False) -> list[str]:
    """Those in a mask folder beside an image folder, or named after another file. `a.png` is `a.jpg`'s twin."""
    parts = {name: parts_of(name) for name in names if is_image(name)}
    beside_images = {
        tuple(folders[:depth])
        for folders in {tuple(folders) for folders, _ in parts.values()}
        for depth, folder in enumerate(folders)
        if says_image(folder)
    }
    lossy = {stem_of(file) for _, file in parts.values() if file.endswith((".jpg", ".jpeg"))}
    stems = {stem_of(file) for _, file in parts.values()}
    stems |= {bare for stem in stems for bare in mask_stems(stem, "")}
    suffixes = (*filter(None, MASK_SUFFIXES), "_gtfine_color", "_gtfine_instanceids", "_parts_1", "_parts_2")

    def is_mask(folders: list[str], file: str) -> bool:
        stem, depths = stem_of(file), [depth for depth, folder in enumerate(folders) if says_mask(folder)]
        return (
            any(tuple(folders[:depth]) in beside_images for depth in depths)
            or (stem in lossy and not file.endswith((".jpg", ".jpeg")) and (twins or bool(depths)))
            or (stem.endswith(suffixes) and any(stem[: -len(end)] in stems for end in suffixes if stem.endswith(end)))
        )

    return [name for name in parts if is_mask(*parts[name])]


def _paired(images: list[Found], masks: list[str]) -> dict[int, str]:
    places, files = Places(images), [parts_of(image.name)[1] for image in images]
    by_stem = defaultdict(list)
    for name in masks:
        folders, file = parts_of(name)
        by_stem[stem_of(file), places.clue(folders)].append((name, folders))

    def namesakes(index: int, suffix: str) -> list[tuple[str, list[str]]]:
        stems = {files[index], *mask_stems(stem_of(files[index]), suffix)}
        return [mask for key in product(stems, places.clues_to(index)) for mask in by_stem.get(key, ())]

    candidates = {
        suffix: {index: found for index in range(len(images)) if (found := namesakes(index, suffix))}
        for suffix in MASK_SUFFIXES
        if any(stem.endswith(suffix) for stem, _ in by_stem)
    }
    chosen: dict[int, str] = {}
    # The suffix that serves most images comes first, so that one kind of mask serves all where it can.
    for suffix in sorted(candidates, key=lambda suffix: -len(candidates[suffix])):
        before = len(chosen)
        for index, found in candidates[suffix].items():
            fits = {name: fit for name, folders in found if (fit := places.fit(index, folders)) is not None}
            if fits and index not in chosen:
                best = sorted(name for name in fits if fits[name] == max(fits.values()))
                if len(best) > 1:
                    raise UsageError(
                        f"The mask of {images[index].name} could be {best[0]} or {best[1]}; "
                        "give --masks the folder of one kind."
                    )
                chosen[index] = best[0]
        if suffix and len(chosen) > before:
            log.info(f"Taking {len(chosen) - before:,} mask(s) named like {next(reversed(chosen.values()))}.")
    owners: dict[str, int] = {}
    for index, name in chosen.items():
        if (other := owners.setdefault(name, index)) != index:
            raise UsageError(
                f"{name} could be the mask of {images[other].name} or of {images[index].name}; "
                "give the masks the images' folders."
            )
    return chosen
