"""Test sets whose own classes map to several of ImageNet's, by files that come with the download."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from build_c.errors import UsageError, some_of
from build_c.sources.containers.locations import Found, Stored, as_path
from build_c.sources.containers.tree import Tree, base_name, is_image, named
from build_c.sources.formats.json_files import canonical, read_json
from build_c.sources.keys import keys_for, without_extension
from build_c.sources.labels.standard_classes import class_names, class_numbers
from build_c.sources.listing import Listing, Sample
from build_c.sources.notices import passing_over
from build_c.sources.rules import OpenedSource
from build_c.tables import read_rows

ClassMap = dict[Any, list[int]]  # the set's own class -> ImageNet's indices
Frames = dict[str, list[str]]  # an anchor -> the frames near it that look alike

_MOST_FRAMES_AWAY = 10
_NOT_ALIKE = {
    "dissimilar", "problematic", "incorrect", "dont know", "deformation",
    "background-change", "occlusion-increased", "blur-increase", "bad-anchor",
}  # fmt: skip


def objectnet_listing(opened: OpenedSource) -> Listing:
    images, tree = opened.images, opened.tree
    titles = _json(tree, "folder_to_objectnet_label.json", dict[str, str])
    overlap = _json(tree, "objectnet_to_imagenet_1k.json", dict[str, str])
    lines = _json(tree, "pytorch_to_imagenet_2012_id.json", dict[int, int])
    names = _needed(tree, "imagenet_to_label_2012_v2").read().decode("utf-8-sig", "replace").splitlines()
    by_line = {line: index for index, line in lines.items()}
    indices = {name.strip(): by_line[line] for line, name in enumerate(names) if line in by_line}
    wanted = {title: [name.strip() for name in listed.split(";")] for title, listed in overlap.items()}
    if unknown := sorted({name for listed in wanted.values() for name in listed} - indices.keys()):
        raise UsageError(f"ObjectNet's mapping files disagree: no ImageNet class is {some_of(unknown, 3)}.")
    own = {_short(image.name): [titles.get(_short(image.name).partition("/")[0])] for image in images}
    return _listing(images, own, {title: [indices[name] for name in wanted[title]] for title in wanted}, {})


def vid_robust_listing(opened: OpenedSource) -> Listing:
    return _from_frame_sets(*_own_part(opened, "vid"))


def _own_part(opened: OpenedSource, word: str) -> tuple[list[Found], Tree]:
    """The two video sets come in one archive, with mapping files of the same names. Folders say whose a file is."""

    def owner(name: str) -> str | None:
        for folder in reversed(name.lower().split("/")[:-1]):
            if len(words := {"vid", "ytbb"} & set(re.findall("[a-z]+", folder))) == 1:
                return words.pop()
        return None

    tree = {name: file for name, file in opened.tree.items() if owner(name) in (word, None)}
    images = [image for image in opened.images if owner(image.name) in (word, None)]
    passing_over([name for name in opened.tree if name not in tree], "file(s) of the other video set")
    own = {base_name(name) for name in tree if owner(name) and not is_image(name)}
    return images, {name: file for name, file in tree.items() if owner(name) or base_name(name) not in own}


def _from_frame_sets(images: list[Found], tree: Tree) -> Listing:
    own = {_short(name): some for name, some in _json(tree, "labels.json", dict[str, list[int]]).items()}
    frames = {_short(name): list(map(_short, near)) for name, near in _json(tree, "pmsets.json", Frames).items()}
    used = {name for anchor, near in frames.items() for name in (anchor, *near)}
    return _listing(images, {name: own.get(name, []) for name in used}, _video_classes(tree), frames)


def ytbb_robust_listing(opened: OpenedSource) -> Listing:
    images, tree = _own_part(opened, "ytbb")
    if named(tree, "pmsets.json"):
        return _from_frame_sets(images, tree)
    numbers = {name: number for number, name in _json(tree, "ytbb_class_index.json", dict[int, str]).items()}
    first_labels = _first_labels(as_path(_needed(tree, "ytbb_robustness_test_anchors_full.csv"), opened.scratch))
    pairs = {tuple(map(_short, key.split(","))): tags for key, tags in _reviews(tree, "pmk_labels.json").items()}
    rejected = {pair[0] for pair, tags in pairs.items() if "bad-anchor" in tags}
    anchors = {_short(name): tags for name, tags in _reviews(tree, "anchor_labels.json").items()}
    frames: Frames = {
        name: []
        for name, tags in anchors.items()
        if "good" in tags and not tags & {"bad", "unsure"} and name not in rejected
    }
    for pair, tags in pairs.items():
        alike = pair[0] in frames and "similar" in tags and not tags & _NOT_ALIKE
        if alike and 0 < abs(_frame_number(pair[-1]) - _frame_number(pair[0])) <= _MOST_FRAMES_AWAY:
            frames[pair[0]].append(pair[-1])
    own: dict[str, tuple[int, ...]] = {}
    for anchor, near in frames.items():
        if (clip := anchor.partition("/")[0]) not in first_labels:
            raise UsageError(f"ytbb_robustness_test_anchors_full.csv has no row for {clip}.")
        added = sorted(numbers[tag] for tag in anchors[anchor] if tag in numbers)
        own |= dict.fromkeys((anchor, *near), (first_labels[clip], *added))
    return _listing(images, own, _video_classes(tree), frames)


class _Review(msgspec.Struct):
    key: str
    labels: list[int]


class _Reviews(msgspec.Struct):
    labels: list[str]
    annotations: list[_Review]


def _reviews(tree: Tree, name: str) -> dict[str, set[str]]:
    """The tags that the set's makers gave each frame or pair; a later review replaces an earlier one."""
    reviews = _json(tree, name, _Reviews)
    tags = dict(enumerate(reviews.labels))
    return {row.key: {tags.get(number, "") for number in row.labels} for row in reviews.annotations}


def _first_labels(path: Path) -> dict[str, int]:
    """Each clip's class in YouTube-BoundingBoxes, whose numbers 22 and 23 the class index has exchanged."""
    rows = [row.cells for row in read_rows(path)]
    try:
        records = (dict(zip(rows[0], cells, strict=False)) for cells in rows[1:])
        labels = {f"{record['ytid']}_{record['time_ms']}": int(record["label"]) for record in records}
    except (KeyError, ValueError) as error:
        raise UsageError(f"{path.name} must have the columns ytid, time_ms and a numeric label.") from error
    return {clip: {22: 23, 23: 22}.get(label, label) for clip, label in labels.items()}


def _video_classes(tree: Tree) -> ClassMap:
    if named(tree, "rev_class_idx_map.json") or named(tree, "ytbb_class_index.json"):
        return dict(_json(tree, "rev_class_idx_map.json", dict[int, list[int]]))
    below = _json(tree, "rev_wnid_map.json", dict[str, list[str]])
    index = _json(tree, "imagenet_vid_class_index.json", dict[int, tuple[str, str]])
    numbers = class_numbers("imagenet")
    return {own: [numbers.get(name, -1) for name in below.get(top, [])] for own, (top, _) in index.items()}


def _listing(images: list[Found], own: dict[str, Any], class_map: ClassMap, frames: Frames) -> Listing:
    """`own` holds the set's own classes of each image, by its short name."""
    subset = tuple(sorted({index for indices in class_map.values() for index in indices}))
    if not subset or subset[0] < 0 or subset[-1] >= 1000:
        raise UsageError("The mapping files must name classes among ImageNet's 1,000.")
    labels = {
        name: list(dict.fromkeys(index for one in classes for index in class_map.get(one, [])))
        for name, classes in own.items()
    }
    kept = [image for image in images if labels.get(_short(image.name))]
    if not kept:
        raise UsageError("The mapping files give none of the source's images an ImageNet class.")
    unmapped = [image.name for image in images if not labels.get(_short(image.name))]
    passing_over(unmapped, "image(s) that the mapping files give no ImageNet class")
    names = [_short(image.name) for image in kept]
    extensions = (image.name.rpartition(".")[2] for image in kept)
    keys = dict(zip(names, keys_for([f"{a}.{b}" for a, b in zip(names, extensions, strict=True)]), strict=True))
    if len(keys) < len(kept):
        raise UsageError("The source holds some images twice, in two formats; pass only the download.")

    absent = [anchor for anchor in frames if labels[anchor] and anchor not in keys]
    passing_over(absent, "anchor(s) that the source lacks")
    passing_over([anchor for anchor in frames if not labels[anchor]], "anchor(s) that no ImageNet class fits")
    anchors = defaultdict(list)
    for anchor, near in sorted(frames.items()):
        if anchor not in keys:
            continue
        if missing := [name for name in near if labels[name] and name not in keys]:
            raise UsageError(f"The source lacks {some_of(missing, 3)}, needed to score the anchor {anchor}.")
        for name in {anchor, *near}:
            anchors[name].append({"key": keys[anchor], "offset": _frame_number(name) - _frame_number(anchor)})
    samples = [
        Sample.single(keys[n], image.location, labels[n][0], canonical({"labels": labels[n], "anchors": anchors[n]}))
        for n, image in zip(names, kept, strict=True)
    ]
    return Listing(samples, class_names("imagenet"), subset, partial=bool(absent))


def _short(path: str) -> str:
    """`<folder>/<name>`, which is all that the mapping files and a user's copy are sure to share."""
    return without_extension("/".join(path.split("/")[-2:]))


def _frame_number(name: str) -> int:
    if not (match := re.search(r"[0-9]{1,18}\Z", name)):
        raise UsageError(f"The frame {name} has no number at the end of its name.")
    return int(match[0])


def _needed(tree: Tree, name: str) -> Stored:
    if not (file := named(tree, name)):
        raise UsageError(f"The source lacks {name}; pass the folder that holds the images and mapping files.")
    copies = [each for each in tree if base_name(each) == name]
    if len(copies) > 1 and len({b"".join(tree[each].read().split()) for each in copies}) > 1:
        raise UsageError(
            f"The source has differing copies of a mapping file ({some_of(copies)}); pass only this set's folder."
        )
    return file


def _json(tree: Tree, name: str, shape: Any) -> Any:
    return read_json(_needed(tree, name), shape, "the mapping file of that name")
