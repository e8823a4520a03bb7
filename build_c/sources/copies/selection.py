"""What --images selects: image files by a pattern, columns of parquet files, or arrays."""

import glob
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.copies.arrays import is_npz, is_numpy, read_arrays
from build_c.sources.copies.patterns import image_groups, matching
from build_c.sources.filenames import base_name, is_archive, is_image, is_parquet, without_extension
from build_c.sources.folders import Files
from build_c.sources.images import pixel_count

# A harness may read pictures from these, so they must not stay clean without a word.
_OTHER_PICTURES = (
    ".dcm", ".dicom", ".nii", ".nii.gz", ".mha", ".nrrd", ".svs", ".exr", ".hdr", ".dng", ".cr2", ".nef", ".arw",
    ".tga", ".jxl", ".pdf", ".mp4", ".avi", ".mov", ".mkv", ".webm",
)  # fmt: skip
_ADVICE = {
    (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz"): "Unpack its archives first.",
    (".arrow",): "Save its Arrow files as parquet, with `Dataset.to_parquet`.",
    (".parquet",): "A column must hold the images' bytes. If it holds paths, give a folder that has those files too.",
}


@dataclass
class Selection:
    """`words` are the user's, or the one that was found for them. The dicts are by the file's path."""

    words: tuple[str, ...]
    excluded: set[str] = field(default_factory=set)  # by a word that starts with `!`
    image_files: set[str] = field(default_factory=set)
    columns: dict[str, list[str]] = field(default_factory=dict)
    members: dict[str, list[str]] = field(default_factory=dict)

    @property
    def layout(self) -> str:
        return "tree" if self.image_files else "parquet" if self.columns else "arrays"


def select_images(files: Files, words: Sequence[str]) -> Selection:
    """Find what each word names. Without words, the source must have just one column or array of images."""
    selection = Selection(tuple(words or _only_choice(files)))
    selection.excluded = {name for word in selection.words if word[0] == "!" for name in matching(word[1:], files)}
    names = [name for name in files if name not in selection.excluded]
    for word in selection.words:
        if not word.startswith("!") and not _select(selection, word, names, files):
            raise UsageError(f"--images {word!r} matches no image. {_choices(files)}")
    if not (selection.image_files or selection.columns or selection.members):
        raise UsageError(f"--images only excludes files. {_choices(files)}")
    if unchanged := [name for name in files if is_image(name) and name not in selection.image_files]:
        log.info(f"Copying {len(unchanged):,} other image(s) unchanged, such as {some_of(unchanged, 3)}.")
    return selection


def _select(selection: Selection, word: str, names: list[str], files: Files) -> bool:
    """A pattern that matches image files selects only those: the arrays beside them are likely to be labels."""
    matches = matching(word, names)
    if unreadable := [name for name in matches if is_archive(name) or name.lower().endswith(_OTHER_PICTURES)]:
        raise UsageError(
            f"--images matches {some_of(unreadable, 3)}, which build-c cannot corrupt. Unpack such files or convert "
            "them to PNG or TIFF, or give a pattern that leaves them out."
        )
    images = {name for name in matches if is_image(name) or ("." not in base_name(name) and pixel_count(files[name]))}
    if images:
        selection.image_files |= images
        if others := [name for name in matches if is_numpy(name) or is_parquet(name)]:
            log.info(f"Copying {len(others):,} array(s) or table(s) unchanged, such as {some_of(others, 3)}.")
        return True
    found, matched = False, set(matches)
    for name in names:
        if is_parquet(name):
            from build_c.sources.copies.parquet import file_columns  # pyarrow is slow to load

            parts, chosen = matching(word, file_columns(files[name]), any_case=False), selection.columns
        elif is_npz(name):
            members = [array.member for array in read_arrays(name, files[name])]
            parts, chosen = [each for each in members if _is_called(each, word)], selection.members
        elif is_numpy(name):
            parts, chosen = [""] * (name in matched or _is_called(name, word)), selection.members
        else:
            continue
        if parts:
            chosen[name], found = sorted({*chosen.get(name, ()), *parts}), True
    return found


def _is_called(array_path: str, word: str) -> bool:
    return bool(matching(word, [without_extension(array_path), without_extension(base_name(array_path))]))


def _columns(files: Files) -> list[str]:
    if not any(map(is_parquet, files)):
        return []
    from build_c.sources.copies.parquet import image_columns

    return list(dict.fromkeys(each for name in files if is_parquet(name) for each in image_columns(name, files[name])))


def _arrays(files: Files) -> Counter[str]:
    """Count the arrays that may hold images, by their name for --images."""
    found = [
        without_extension(array.member) or name
        for name in filter(is_numpy, files)
        for array in read_arrays(name, files[name])
        if array.may_be_images
    ]
    single = [name for name in found if name in files]
    if len(single) > 8:  # a file for each sample
        return Counter(name for name in found if name not in files) + Counter(image_groups(single))
    return Counter(map(glob.escape, found))


def _only_choice(files: Files) -> list[str]:
    has_image_files = any(map(is_image, files))
    choices = [*map(glob.escape, _columns(files))] or ([] if has_image_files else list(_arrays(files)))
    if len(choices) != 1 or "*" in choices[0]:
        problem = "Say with --images what to corrupt, since masks and depth maps look like images."
        raise UsageError(
            f"{problem if choices or has_image_files else 'There is nothing to corrupt.'} {_choices(files)}"
        )
    return choices


def _choices(files: Files) -> str:
    """List what --images could name."""
    lines = dict.fromkeys(_columns(files), "a column")
    groups = image_groups([name for name in files if is_image(name)])
    lines |= {pattern: f"{count:,} file(s)" for pattern, count in groups.items()}
    if not lines:
        lines = {name: f"{count:,} array(s)" for name, count in _arrays(files).items()}
    if not lines:
        advice = (text for endings, text in _ADVICE.items() if any(name.lower().endswith(endings) for name in files))
        return " ".join(["The source has no images as files, parquet columns or NumPy arrays.", *advice])
    width = max(map(len, lines)) + 2
    return "Give one or more of these, with commas between them:" + "".join(
        f"\n  {f'{word!r}':{width}}  {what}" for word, what in lines.items()
    )
