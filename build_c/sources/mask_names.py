"""The words by which folders, files, members and columns tell masks from images."""

import re

_MASK_WORD = re.compile(
    r"(?<![a-z])(masks?|seg(s|maps?|mentations?(class|object)?(aug)?)?|sem(antic|seg)s?|label(s|maps?|ids)?|"
    r"ann(s|os?|otations?)?|gts?|gtfine|gtcoarse|ground[ _-]?truths?|trimaps?|panoptic|instances?)(?![a-z])"
)
_IMAGE_WORD = re.compile(r"(?<![a-z])((jpeg|png)?images?|imgs?|inputs?|rgb|leftimg8bit|photos?|frames|raw)(?![a-z])")

# What may follow the image's name in its mask's, the preferred first.
MASK_SUFFIXES = (
    "_gtfine_labeltrainids", "_gtfine_labelids", "_gtcoarse_labeltrainids", "_gtcoarse_labelids", "",
    *(mark + word for word in ("seg", "mask", "segmentation", "label", "labels", "gt") for mark in "_-."),
)  # fmt: skip
CITYSCAPES_IMAGE = "_leftimg8bit"
_IMAGE_SUFFIX = re.compile(rf"({CITYSCAPES_IMAGE}|[_.-](image|img|input|rgb|sat))\Z")


def says_mask(name: str) -> bool:
    return bool(_MASK_WORD.search(name.lower()))


def says_image(name: str) -> bool:
    return bool(_IMAGE_WORD.search(name.lower())) and not says_mask(name)


def holds_the_images(folder: str) -> bool:
    """`images` and the like say what a folder is for, where `photos` or `raw` may be a class."""
    return bool(re.fullmatch(r"(jpeg|png)?images?|imgs?|inputs?", folder.lower()))


def mask_stems(image_stem: str, suffix: str) -> set[str]:
    """What the mask of an image may be called. Stems are in lower case."""
    return {image_stem + suffix, _IMAGE_SUFFIX.sub("", image_stem) + suffix}
