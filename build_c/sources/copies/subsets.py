"""Keep a part of a tree so that its harness still reads it: an image goes with its labels, and lists are cut to fit."""

import hashlib
import heapq
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.copies.arrays import is_numpy, read_arrays
from build_c.sources.copies.files import new_file
from build_c.sources.copies.patterns import name_parts
from build_c.sources.copies.references import text_chunks
from build_c.sources.filenames import base_name, folder_of, is_image, without_extension
from build_c.sources.folders import Files
from build_c.sources.splits import has_split_word

_TABLES = (".csv", ".tsv")
_LISTS = (".txt", ".lst", ".list", ".jsonl", ".odgt", *_TABLES)
_CLOSED_TABLES = (".parquet", ".xlsx", ".xls", ".mat", ".h5", ".hdf5", ".db", ".sqlite")  # we cannot see into these
_CLASS_LIST = re.compile(r".*(classes|names|categories|synsets?|wnids|words|label_?map)\.\w+")
_WORD = re.compile(r"[^\s\"'<>,;=|:/\\\[\]{}\x00-\x1f\ufeff\ufffd]+")
_FIELD = re.compile(r"[^\t\r\n\"<>,;|/\\\ufeff]+")  # it may hold spaces


def _hash(value: object) -> bytes:
    return hashlib.sha256(str(value).encode()).digest()


def fair_rows(count: int, limit: int, seed: int = 0) -> list[int]:
    """Return the numbers of the rows that --limit keeps, in order."""
    return sorted(heapq.nsmallest(limit, range(count), key=lambda row: _hash((seed, row))))


def fair_samples(files: Files, images: Collection[str], limit: int) -> set[str]:
    """Return the samples that --limit keeps. Each folder and each split's list keeps one, so that none is empty."""
    by_sample = defaultdict(list)
    for name in images:
        by_sample[name_parts(name).sample].append(name)
    order, kept, folders = sorted(by_sample, key=_hash), set(), set[str]()
    for sample in order:
        if not folders.issuperset(own := set(map(folder_of, by_sample[sample]))):
            kept.add(sample)
            folders |= own
    for name in files:
        is_list = name.lower().endswith(".txt") and has_split_word(base_name(name))
        if is_list and kept.isdisjoint(listed := listed_samples(files, [name]) & by_sample.keys()):
            kept.update(sorted(listed, key=_hash)[:1])
    count = sum(len(by_sample[sample]) for sample in kept)
    for sample in order:
        if count < limit and sample not in kept:
            kept.add(sample)
            count += len(by_sample[sample])
    if count > limit:
        log.info(f"Keeping {count:,} images: each folder and split keeps one, and those of one name stay together.")
    return kept


def listed_samples(files: Files, lists: Iterable[str]) -> set[str]:
    """Return the samples that start the lines of these files, such as VOC's `val.txt`."""
    lines = (line.split() for name in lists for line in files[name].read().decode("utf-8-sig", "replace").splitlines())
    return {name_parts(words[0]).sample for words in lines if words}


def keep_samples(files: Files, images: Collection[str], kept: set[str], scratch: Path, flag: str) -> Files:
    """Remove the other images and the files named after them, and cut the lists that name them."""
    samples = {name: name_parts(name).sample for name in files}
    dropped = {samples[name] for name in images} - kept
    gone = _Names([name for name in files if samples[name] in dropped])
    result, cut = {}, []
    for name, location in files.items():
        if samples[name] in dropped:
            continue
        result[name] = location
        if not dropped or samples[name] in kept or is_image(name) or name.lower().endswith(".md"):
            continue
        if name.lower().endswith((".json", *_LISTS)):
            content = location.read()
            shorter = _cut_json(content, gone) if name.lower().endswith(".json") else _cut_lines(name, content, gone)
            if shorter != content:
                result[name] = new_file(scratch)
                Path(result[name].path).write_bytes(shorter)
                cut.append(name)
        if name.lower().endswith(_CLOSED_TABLES) or any(map(gone.are_in, text_chunks(name, result[name]))):
            raise cannot_cut(name, flag)
    lengths = {len(images), *(len(files[name].read().splitlines()) for name in cut if name.lower().endswith(_LISTS))}
    if dropped and (found := _list_by_position({name: files[name] for name in result.keys() - cut}, lengths)):
        raise cannot_cut(found, flag)
    if cut:
        log.info(f"Cutting {some_of(cut)} to the images that are kept.")
    return result


def _list_by_position(files: Files, lengths: set[int]) -> str | None:
    """Find a list or an array that names no image, but is as long as a list of them. Its rows may be their labels."""
    pictures = [name for name in files if is_image(name)]
    names, samples = _Names(pictures), {name_parts(name).sample for name in pictures}
    for name, location in sorted(files.items()):
        sample = name_parts(name).sample
        if sample in samples or sample[-1:].isdigit() or _CLASS_LIST.fullmatch(name.lower()):
            continue
        if is_numpy(name) and any(each.shape and each.shape[0] in lengths for each in read_arrays(name, location)):
            return name
        if name.lower().endswith(_LISTS):
            text = location.read().decode("utf-8", "replace")
            rows = len(text.splitlines())
            if lengths & {rows, rows - name.lower().endswith(_TABLES)} and not names.are_in(text):
                return name
    return None


def cannot_cut(name: str, flag: str) -> UsageError:
    return UsageError(
        f"{name} may list images that {flag} leaves out, and build-c cannot cut it to fit. "
        f"Leave out {flag}, or move that file out of the source."
    )


class _Names:
    """The names by which a list may refer to some files."""

    def __init__(self, paths: Collection[str]) -> None:
        self.stems = {without_extension(base_name(path)) for path in paths}
        self.stems |= {name_parts(path).sample for path in paths}
        # `7` or `cat` may be a class too, but `2007_000032` may not.
        clear = {stem for stem in self.stems if len(stem) > 4 and re.search("[0-9]", stem)}
        self._clear = {stem for stem in clear if not re.fullmatch("[1-9][0-9]*", stem)} | set(map(base_name, paths))
        self.numbers = {int(match[0]) for stem in self.stems if (match := re.search("[0-9]{1,18}$", stem))}

    def are_in(self, text: str) -> bool:
        fields = map(str.strip, _FIELD.findall(text))
        return not (self._clear.isdisjoint(_WORD.findall(text)) and self._clear.isdisjoint(fields))


def _cut_lines(name: str, content: bytes, gone: _Names) -> bytes:
    starts_with_a_name = name.lower().endswith(_TABLES) or has_split_word(base_name(name))
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"

    def is_kept(row: str) -> bool:
        first = _WORD.search(row) if starts_with_a_name else None
        return not gone.are_in(row) and not (first and first[0] in gone.stems)

    with suppress(UnicodeError):
        text = content.decode(encoding, "surrogateescape")
        kept = "".join(filter(is_kept, _rows(text, quoted=name.lower().endswith(".csv"))))
        return content if kept == text else kept.encode(encoding, "surrogateescape")
    return content


def _rows(text: str, *, quoted: bool) -> Iterator[str]:
    """Yield the lines with their ends. In a CSV file, a line break between quotes does not end a row."""
    cell = r'(?:(?<![^,;\r\n])"(?:[^"]|"")*+"|[^\r\n])' if quoted else r"[^\r\n]"
    return (match[0] for match in re.finditer(rf"{cell}*+(?:\r\n|\r|\n|\Z)", text))


def _cut_json(content: bytes, gone: _Names) -> bytes:
    try:
        whole = json.loads(content)
    except ValueError:
        return content

    def names_one(value: Any) -> bool:
        if isinstance(value, dict):
            return _is_in(value.get("image_id"), ids) or any(map(names_one, value.values()))
        return any(map(names_one, value)) if isinstance(value, list) else isinstance(value, str) and gone.are_in(value)

    def is_record_of_one(value: Any) -> bool:
        return isinstance(value, dict) and any(isinstance(each, str) and gone.are_in(each) for each in value.values())

    def cut(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cut(each) for key, each in value.items() if not (gone.are_in(key) or is_record_of_one(each))}
        return [each for each in value if not names_one(each)] if isinstance(value, list) else value

    # An annotation gives its image's id. COCO's `images` say which that is, and elsewhere it ends the file's name.
    ids: set[Any] = gone.numbers | gone.stems
    if isinstance(whole, dict) and isinstance(whole.get("images"), list):
        ids = {image.get("id") for image in whole["images"] if is_record_of_one(image)}
    shorter = cut(whole)
    return content if shorter == whole else json.dumps(shorter).encode()


def _is_in(value: object, ids: set[Any]) -> bool:
    return isinstance(value, int | str) and value in ids
