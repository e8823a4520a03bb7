"""A folder, a zip or a tar as one thing: relative file names, and where each file's bytes lie."""

from build_c.sources.containers.locations import Stored
from build_c.sources.keys import without_extension

Tree = dict[str, Stored]

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_IMAGES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff",
    ".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif",
)  # fmt: skip
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGES)


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVES)


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def stem_of(name: str) -> str:
    """A dot begins an extension only if that is an image's."""
    return without_extension(name) if is_image(name) else name


def named(tree: Tree, file_name: str) -> Stored | None:
    """The file of this name that lies nearest the top."""
    names = [name for name in tree if name == file_name or name.endswith(f"/{file_name}")]
    return tree[min(names, key=len)] if names else None


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part.lower() in _SYSTEM_NAMES for part in name.split("/"))


def is_hidden_image(name: str) -> bool:
    """`._a.jpg` is no image, but macOS's notes on one."""
    return is_image(name) and base_name(name).startswith(".") and not base_name(name).startswith("._")


def relative(name: str) -> str:
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
