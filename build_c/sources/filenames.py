"""What a file's name says about it. Names here are relative paths with forward slashes."""

import re
import unicodedata
from collections.abc import Sequence

from build_c.console import log
from build_c.errors import some_of

CLASS_LIST = "classnames.txt"
USE_CORRUPT = "To corrupt the images and keep all else as it is, use `build-c corrupt`."
METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # as the `datasets` library reads them

_ARCHIVE_EXTENSIONS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_IMAGE_EXTENSIONS = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff",
    ".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif",
)  # fmt: skip
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}
_ARRAY_FILE = re.compile(r"(\.np[yz]|[-.]idx([13](-ubyte)?)?|ubyte)(\.gz)?\Z", re.IGNORECASE)
_LABEL_ARRAY = re.compile(r"label|target|idx1|(?<![a-z])y(?![a-z])", re.IGNORECASE)
_MASK_WORD = re.compile(
    r"(?<![a-z])(masks?|seg(s|maps?|mentations?(class|object)?(aug)?)?|sem(antic|seg)s?|label(s|maps?|ids)?|"
    r"ann(s|os?|otations?)?|gts?|gtfine|gtcoarse|ground[ _-]?truths?|trimaps?|panoptic|instances?)(?![a-z])"
)
_IMAGE_WORD = re.compile(r"(?<![a-z])((jpeg|png)?images?|imgs?|inputs?|rgb|leftimg8bit|photos?|frames|raw)(?![a-z])")


def normalised(name: str) -> str:
    """Return one spelling for accents, which macOS stores decomposed."""
    return unicodedata.normalize("NFC", name)


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def without_extension(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return stem if stem and not stem.endswith("/") and "/" not in extension else name


def stem_of(name: str) -> str:
    """Remove the extension, but only if it is an image's: `22.01` stays as it is."""
    return without_extension(name) if is_image(name) else name


def relative(name: str) -> str:
    """Remove the `.`, `..` and empty parts of a path."""
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_EXTENSIONS)


def is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVE_EXTENSIONS)


def is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def is_array_file(name: str) -> bool:
    """Return whether it is a NumPy file or an IDX file, as MNIST's are."""
    return bool(_ARRAY_FILE.search(name))


def is_label_array(name: str) -> bool:
    return bool(_LABEL_ARRAY.search(base_name(name)))


def is_class_list(name: str) -> bool:
    return base_name(name).lower() == CLASS_LIST


def is_metadata(name: str) -> bool:
    return base_name(name).lower() in METADATA_FILES


def is_hidden(name: str) -> bool:
    return "/." in f"/{name}" or not _SYSTEM_NAMES.isdisjoint(name.lower().split("/"))


def is_hidden_image(name: str) -> bool:
    """`.a.jpg` is one. `._a.jpg` is not an image, but macOS's notes about `a.jpg`."""
    file = base_name(name)
    return file.startswith(".") and not file.startswith("._") and is_image(file)


def has_mask_word(name: str) -> bool:
    """Return whether a folder, column or shard member is named as masks usually are."""
    return bool(_MASK_WORD.search(name.lower()))


def has_image_word(name: str) -> bool:
    return bool(_IMAGE_WORD.search(name.lower())) and not has_mask_word(name)


def is_images_folder(folder: str) -> bool:
    """Return whether a folder is named like `images`, and so is not a class. `photos` or `raw` may be one."""
    return bool(re.fullmatch(r"(jpeg|png)?images?|imgs?|inputs?", folder.lower()))


def log_skipped(names: Sequence[str], what: str) -> None:
    """Count and name what a reader leaves out."""
    if names:
        log.info(f"Skipping {len(names):,} {what}: {some_of(names)}.")
