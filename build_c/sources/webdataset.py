"""Read WebDataset shards, in which the files that share a name up to the first dot are one sample.

What follows that name is the *kind* of a member, such as `cls` or `seg.png`. A kind without its extension is a *role*.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from build_c import migrations
from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.filenames import USE_CORRUPT, has_image_word, has_mask_word, is_image, normalised
from build_c.sources.folders import Files, FileTree
from build_c.sources.keys import original_name
from build_c.sources.locations import ByteRange, SourceFile, SourceImage

Members = dict[str, str]  # the file names of one sample, by kind

_ROLE = re.compile(r"[a-z][a-z_.-]*[0-9]?")
_STORABLE_KIND = re.compile(r"(?=.{,90}\Z)[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_JPEG = ("jpg", "jpeg")


def read_webdataset(tree: FileTree, image_member: str | None, made_by: str) -> list[SourceImage] | None:
    """Return the image of each sample, or None if the files are plain images. `image_member` is the user's choice."""
    files = tree.files
    in_tar = all(isinstance(file, ByteRange) for name, file in files.items() if is_image(name))
    if not in_tar and not image_member and all(map(is_image, files)):
        return None  # the usual case, which needs no grouping
    samples = _group_members(files)
    has_labels = any(_is_label(kind) for members in samples.values() for kind in members)
    if not samples or not (has_labels or image_member or (in_tar and _kinds_are_fields(list(samples.values())))):
        return None
    first = _json_member(files, next(iter(samples.values())))
    only_numbers = migrations.made_guesses(made_by)
    labels_in_json = not has_labels and "label" in first and not (only_numbers and _number(first["label"]) is None)
    if labels_in_json:
        log.info("Taking each sample's label from its json member.")

    images, used, chosen_kinds = [], set(), set()
    for stem, members in samples.items():
        image_kind = _select_image(stem, members, image_member, made_by)
        if image_kind is None:
            continue
        if len(_image_kinds(members)) > 1:
            chosen_kinds.add(image_kind)
        label_kind = _select_label(members)
        label = _label_in_json(files, members, only_numbers) if labels_in_json else None
        if label_kind:
            label = _label_in_cls(files[members[label_kind]])
            used.add(members[label_kind])
        extras = {
            _stored_kind(kind): name
            for kind, name in members.items()
            if kind not in (image_kind, label_kind) and _STORABLE_KIND.fullmatch(kind)
        }
        used.update((members[image_kind], *extras.values()))
        name = f"{stem}.{members[image_kind].rpartition('.')[2]}"
        if has_labels:
            name = original_name(name)  # the names in a labelled shard are keys, as in our own shards
        extra_files = tuple((kind, files[extras[kind]]) for kind in sorted(extras))
        images.append(SourceImage(name, files[members[image_kind]], label, extra_files))

    if image_member and not images:
        kinds = sorted({kind for members in samples.values() for kind in _image_kinds(members)})
        raise UsageError(f"No sample has the member {image_member!r} for --image-member. They have {some_of(kinds)}.")
    if chosen_kinds and not image_member:
        log.info(f"The samples have several image files. Taking {some_of(sorted(chosen_kinds))} as the image.")
    tree.skipped += (name for name in files if name not in used)
    return images


def _group_members(files: Files) -> dict[str, Members]:
    """Group the files by sample. A name that has a label of its own keeps its dots: `22.01.png` with `22.01.cls`."""
    samples: dict[str, Members] = defaultdict(dict)
    for name in filter(is_image, files):
        stems = list(_possible_stems(name))
        stem = next((stem for stem in stems if f"{stem}.cls" in files), stems[-1])
        kind = name[len(stem) + 1 :].lower()
        if kind in samples[stem]:  # as `a.jpg` and `a.JPG`
            kind = f"other.{kind}"
        samples[stem][kind] = name
    for name in files:
        if not is_image(name) and (owner := next((stem for stem in _possible_stems(name) if stem in samples), None)):
            samples[owner][name[len(owner) + 1 :].lower()] = name
    return dict(samples)


def _possible_stems(name: str) -> Iterator[str]:
    """Yield what comes before each dot of the file's name, the longest first."""
    start, end = name.rfind("/") + 1, len(name)
    while (end := name.rfind(".", start + 1, end)) > 0:
        yield name[:end]


def _role(kind: str) -> str:
    return kind.rpartition(".")[0]


def _image_kinds(members: Members) -> list[str]:
    return [kind for kind in members if is_image(f".{kind}")]


def _kinds_are_fields(samples: list[Members]) -> bool:
    """Tell an unlabelled shard from a plain tar, in which `22.01.png` and `22.02.png` are two images."""
    if all(len(members) == 1 for members in samples):
        return False

    def is_usual(count: int) -> bool:
        return count > 1 and 2 * count > len(samples)

    roles = [[_role(kind) for kind in _image_kinds(members)] for members in samples]
    for role, count in Counter(role for own in roles for role in set(own) if role).items():
        if not _ROLE.fullmatch(role) or not (is_usual(count) or has_mask_word(role) or has_image_word(role)):
            return False
    in_two_formats = sum(len(set(own)) < len(own) for own in roles)  # as `a.jpg` and `a.png`
    return in_two_formats == 0 or is_usual(in_two_formats)


def _select_image(stem: str, members: Members, image_member: str | None, made_by: str) -> str | None:
    """Return the kind of the sample's image. A `png` beside a `jpg` is its mask."""
    kinds = _image_kinds(members)
    if image_member:
        return next((kind for kind in kinds if image_member.lower().lstrip(".") in (kind, _role(kind))), None)
    kinds = [kind for kind in kinds if not has_mask_word(kind)]
    kinds = [kind for kind in kinds if not _role(kind)] or [kind for kind in kinds if has_image_word(kind)] or kinds
    if len(set(map(_role, kinds))) == 1 or migrations.made_guesses(made_by):
        kinds = [kind for kind in kinds if kind in _JPEG] or kinds
    if len(kinds) > 1:
        raise UsageError(
            f"The sample {stem} has the image files {some_of(kinds)}. Keep one, or for `build-c folder` choose one "
            "with --image-member. If each is a sample of its own, pass a folder that holds only the images."
        )
    return kinds[0] if kinds else None


def _stored_kind(kind: str) -> str:
    """Rename an extra whose kind the built dataset needs for its own members."""
    if kind == "png":
        return "mask.png"
    return f"other.{kind}" if kind in (*_JPEG, "cls") else kind


def _is_label(kind: str) -> bool:
    return kind.rpartition(".")[2] in ("cls", "class") or kind == "cls.txt"


def _select_label(members: Members) -> str | None:
    kinds = ["cls"] if "cls" in members else list(filter(_is_label, members))
    if len(kinds) > 1:
        raise UsageError(f"Both {members[kinds[0]]} and {members[kinds[1]]} could be the label. Name it `.cls`.")
    return kinds[0] if kinds else None


def _label_in_cls(file: SourceFile) -> int | None:
    try:
        label = int(file.read())
    except ValueError:
        raise UsageError(f"{file.describe()} must hold a class number.") from None
    return None if label == -1 else label


def _json_member(files: Files, members: Members) -> dict[str, object]:
    try:
        return dict(json.loads(files[members["json"]].read()).items())
    except (KeyError, AttributeError, ValueError, RecursionError):
        return {}


def _label_in_json(files: Files, members: Members, only_numbers: bool) -> int | str | None:
    label = _json_member(files, members).get("label")
    if only_numbers or label is None or type(label) is int:
        return _number(label)
    if isinstance(label, str | bool):
        return normalised(str(label)) or None
    raise UsageError(f"The label in {files[members['json']].describe()} must be one class. {USE_CORRUPT}")


def _number(label: object) -> int | None:
    return label if type(label) is int and label != -1 else None
