"""List the files that a copy will have."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from build_c.addresses import is_url
from build_c.errors import UsageError, some_of
from build_c.manifests.manifest import Copy
from build_c.sources.copies import parts
from build_c.sources.copies.configs import find_configs, read_card
from build_c.sources.copies.files import CopiedFile, SourceFiles, read_files, without_top_folder
from build_c.sources.copies.patterns import matching
from build_c.sources.copies.references import refuse_cached_pixels, refuse_own_location
from build_c.sources.copies.selection import select_images
from build_c.sources.copies.survey import survey_files
from build_c.sources.filenames import is_archive, is_image
from build_c.sources.samples import SourceOptions


@dataclass(frozen=True)
class CopyListing:
    """`words` are those of --images. The files are in the order of their paths."""

    layout: str
    words: tuple[str, ...]
    files: list[CopiedFile]
    copy: Copy

    @property
    def names_in_tables(self) -> list[str]:
        """What each parquet file calls its first images."""
        return [getattr(file, "first_names", "") for file in self.files if file.digest]


def list_copy(
    options: SourceOptions, words: Sequence[str], limit: int | None, scratch: Path, *, skip_bad: bool = False
) -> CopyListing:
    """List a source, and stop at anything that would make its copies wrong."""
    if options.source is None:
        raise UsageError(f"{options.title} needs --source: a folder, an archive, parquet files or arrays.")
    source = read_files(options.source, scratch)
    # An archive of a folder has that folder's name before every path. The patterns may include it, or not.
    inner = without_top_folder(source) if is_archive(options.source) and not _matches_images(source, words) else None
    if inner and (inner.root == source.root or "README.md" in inner.names or _matches_images(inner, words)):
        source = inner
    card, split = read_card(source), options.reading.get("split")
    configs = find_configs(card, source.names) if "configs" in card or not _matches_images(source, words) else []
    # The other splits' files go first, so that they are not downloaded.
    if split and configs:
        configs, split = parts.keep_config_split(source, configs, split), None
    elif split and parts.keep_folder_split(source, split):
        split = None
    with ThreadPoolExecutor(8) as pool:
        fetched = (pool.map if is_url(options.source) else map)(source.fetch, source.names)
        files = dict(zip(source.names, fetched, strict=True))

    selection = select_images(files, words)
    refuse_cached_pixels(files, selection.image_files, files.keys() - selection.excluded - selection.members.keys())
    refuse_own_location(files, selection.image_files, source.root)
    if split:
        files = parts.keep_named_split(files, selection, split, scratch)
    if limit:
        files = parts.keep_limit(files, selection, configs, limit, scratch)
    copied = survey_files(files, selection, has_range="range" in options.reading, skip_bad=skip_bad)
    if not (images := sum(file.images for file in copied)):
        raise UsageError(f"There is no image in {some_of(selection.words)}.")
    copy = Copy(images, tuple(source.empty_folders), tuple(configs), has_card=bool(card and configs))
    return CopyListing(selection.layout, selection.words, copied, copy)


def _matches_images(source: SourceFiles, words: Sequence[str]) -> bool:
    return any(matching(word, filter(is_image, source.names)) for word in words if word[0] != "!")
