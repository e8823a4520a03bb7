"""List ObjectNet, ImageNet-Vid-Robust and YTBB-Robust, with the mapping files of the ImageNet testbed.

Each class of these sets maps to several of ImageNet's, so a sample's annotation lists all its `labels`. In the video
sets, an *anchor* is a frame that is scored together with the similar frames near it.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from build_c.errors import UsageError, some_of
from build_c.sources.classes import class_names, class_numbers
from build_c.sources.filenames import base_name, is_image, log_skipped, without_extension
from build_c.sources.folders import Files, find_file
from build_c.sources.keys import make_keys
from build_c.sources.locations import SourceFile, SourceImage, as_path, read_json
from build_c.sources.reader import OpenedSource
from build_c.sources.samples import Listing, Sample, encode_annotation
from build_c.tables import read_rows

ClassMap = dict[Any, list[int]]  # ImageNet's labels, by the set's own class
FrameSets = dict[str, list[str]]  # the similar frames, by anchor

_MAX_FRAME_DISTANCE = 10
_NOT_SIMILAR = {
    "dissimilar", "problematic", "incorrect", "dont know", "deformation",
    "background-change", "occlusion-increased", "blur-increase", "bad-anchor",
}  # fmt: skip


def list_objectnet(source: OpenedSource) -> Listing:
    files = source.tree.files
    class_of_folder = _read_mapping(files, "folder_to_objectnet_label.json", dict[str, str])
    imagenet_names = _read_mapping(files, "objectnet_to_imagenet_1k.json", dict[str, str])
    line_of_label = _read_mapping(files, "pytorch_to_imagenet_2012_id.json", dict[int, int])
    lines = _mapping_file(files, "imagenet_to_label_2012_v2").read().decode("utf-8-sig", "replace").splitlines()

    label_of_line = {line: label for label, line in line_of_label.items()}
    label_of_name = {name.strip(): label_of_line[line] for line, name in enumerate(lines) if line in label_of_line}
    wanted = {own: [name.strip() for name in names.split(";")] for own, names in imagenet_names.items()}
    if unknown := sorted({name for names in wanted.values() for name in names} - label_of_name.keys()):
        raise UsageError(f"ObjectNet's mapping files disagree: no ImageNet class is called {some_of(unknown, 3)}.")
    class_map = {own: [label_of_name[name] for name in names] for own, names in wanted.items()}
    short_names = (_short_name(image.name) for image in source.images)
    own_classes = {name: [class_of_folder.get(name.partition("/")[0])] for name in short_names}
    return _listing(source.images, own_classes, class_map, {})


def list_vid_robust(source: OpenedSource) -> Listing:
    return _list_frame_sets(*_own_part(source, "vid"))


def list_ytbb_robust(source: OpenedSource) -> Listing:
    """Without the finished frame sets, compute them from the reviews, as the testbed does."""
    images, files = _own_part(source, "ytbb")
    if find_file(files, "pmsets.json"):
        return _list_frame_sets(images, files)
    class_index = _read_mapping(files, "ytbb_class_index.json", dict[int, str])
    number_of = {name: number for number, name in class_index.items()}
    clips = _read_clip_labels(as_path(_mapping_file(files, "ytbb_robustness_test_anchors_full.csv"), source.scratch))
    anchors = {_short_name(name): tags for name, tags in _read_reviews(files, "anchor_labels.json").items()}
    reviews = _read_reviews(files, "pmk_labels.json")
    pairs = {tuple(map(_short_name, names.split(","))): tags for names, tags in reviews.items()}

    rejected = {pair[0] for pair, tags in pairs.items() if "bad-anchor" in tags}
    frame_sets: FrameSets = {
        name: []
        for name, tags in anchors.items()
        if "good" in tags and not tags & {"bad", "unsure"} and name not in rejected
    }
    for pair, tags in pairs.items():
        anchor, frame = pair[0], pair[-1]
        is_similar = anchor in frame_sets and "similar" in tags and not tags & _NOT_SIMILAR
        if is_similar and 0 < abs(_frame_number(frame) - _frame_number(anchor)) <= _MAX_FRAME_DISTANCE:
            frame_sets[anchor].append(frame)

    own_classes: dict[str, list[int]] = {}
    for anchor, frames in frame_sets.items():
        clip = anchor.partition("/")[0]
        if clip not in clips:
            raise UsageError(f"ytbb_robustness_test_anchors_full.csv has no row for {clip}.")
        added_in_review = sorted(number_of[tag] for tag in anchors[anchor] if tag in number_of)
        own_classes |= {name: [clips[clip], *added_in_review] for name in (anchor, *frames)}
    return _listing(images, own_classes, _video_class_map(files), frame_sets)


def _own_part(source: OpenedSource, word: str) -> tuple[list[SourceImage], Files]:
    """Return one video set's images and files. The two come in one archive, where the folders tell them apart."""

    def owner(name: str) -> str | None:
        for folder in reversed(name.lower().split("/")[:-1]):
            words = {"vid", "ytbb"} & set(re.findall("[a-z]+", folder))
            if len(words) == 1:
                return words.pop()
        return None

    files = {name: file for name, file in source.tree.files.items() if owner(name) in (word, None)}
    log_skipped([name for name in source.tree.files if name not in files], "file(s) of the other video set")
    # A set's own mapping file comes before a shared one of the same name.
    own_names = {base_name(name) for name in files if owner(name) and not is_image(name)}
    files = {name: file for name, file in files.items() if owner(name) or base_name(name) not in own_names}
    return [image for image in source.images if owner(image.name) in (word, None)], files


def _list_frame_sets(images: list[SourceImage], files: Files) -> Listing:
    labels = _read_mapping(files, "labels.json", dict[str, list[int]])
    labels = {_short_name(name): own for name, own in labels.items()}
    frame_sets = _read_mapping(files, "pmsets.json", FrameSets)
    frame_sets = {_short_name(anchor): list(map(_short_name, frames)) for anchor, frames in frame_sets.items()}
    own_classes = {name: labels.get(name, []) for anchor, frames in frame_sets.items() for name in (anchor, *frames)}
    return _listing(images, own_classes, _video_class_map(files), frame_sets)


class _Review(msgspec.Struct):
    key: str
    labels: list[int]


class _ReviewFile(msgspec.Struct):
    labels: list[str]
    annotations: list[_Review]


def _read_reviews(files: Files, name: str) -> dict[str, set[str]]:
    """Return the tags that the set's makers gave each frame or pair. A later review replaces an earlier one."""
    reviews = _read_mapping(files, name, _ReviewFile)
    tags = dict(enumerate(reviews.labels))
    return {review.key: {tags.get(number, "") for number in review.labels} for review in reviews.annotations}


def _read_clip_labels(path: Path) -> dict[str, int]:
    """Return each clip's class in YouTube-BoundingBoxes. The class index has its numbers 22 and 23 swapped."""
    rows = [row.cells for row in read_rows(path)]
    try:
        records = (dict(zip(rows[0], cells, strict=False)) for cells in rows[1:])
        labels = {f"{record['ytid']}_{record['time_ms']}": int(record["label"]) for record in records}
    except (KeyError, ValueError) as error:
        raise UsageError(f"{path.name} must have the columns ytid, time_ms and a numeric label.") from error
    return {clip: {22: 23, 23: 22}.get(label, label) for clip, label in labels.items()}


def _video_class_map(files: Files) -> ClassMap:
    if find_file(files, "rev_class_idx_map.json") or find_file(files, "ytbb_class_index.json"):
        return dict(_read_mapping(files, "rev_class_idx_map.json", dict[int, list[int]]))
    descendants = _read_mapping(files, "rev_wnid_map.json", dict[str, list[str]])
    class_index = _read_mapping(files, "imagenet_vid_class_index.json", dict[int, tuple[str, str]])
    numbers = class_numbers("imagenet")
    return {
        own: [numbers.get(name, -1) for name in descendants.get(wordnet_id, [])]
        for own, (wordnet_id, _) in class_index.items()
    }


def _listing(
    images: list[SourceImage], own_classes: dict[str, Any], class_map: ClassMap, frame_sets: FrameSets
) -> Listing:
    """`own_classes` has a list of the set's own classes for each short name."""
    class_subset = tuple(sorted({label for labels in class_map.values() for label in labels}))
    if not class_subset or class_subset[0] < 0 or class_subset[-1] >= 1000:
        raise UsageError("The mapping files must name classes among ImageNet's 1,000.")
    labels = {
        name: list(dict.fromkeys(label for own in classes for label in class_map.get(own, [])))
        for name, classes in own_classes.items()
    }
    kept, unmapped = {}, []
    for image in images:
        name = _short_name(image.name)
        if not labels.get(name):
            unmapped.append(image.name)
        elif name in kept:
            raise UsageError(f"The source holds {name} twice. Pass only the download as --source.")
        else:
            kept[name] = image
    if not kept:
        raise UsageError("The mapping files give none of the source's images an ImageNet class.")
    log_skipped(unmapped, "image(s) that the mapping files give no ImageNet class")
    file_names = [f"{name}.{image.name.rpartition('.')[2]}" for name, image in kept.items()]
    keys = dict(zip(kept, make_keys(file_names), strict=True))

    absent = [anchor for anchor in frame_sets if labels[anchor] and anchor not in keys]
    log_skipped(absent, "anchor(s) that the source lacks")
    log_skipped([anchor for anchor in frame_sets if not labels[anchor]], "anchor(s) that no ImageNet class fits")
    anchors = defaultdict(list)
    for anchor in sorted(frame_sets.keys() & keys.keys()):
        frames = frame_sets[anchor]
        if missing := [name for name in frames if labels[name] and name not in keys]:
            raise UsageError(f"The source lacks {some_of(missing, 3)}, needed to score the anchor {anchor}.")
        for name in {anchor, *frames}:
            anchors[name].append({"key": keys[anchor], "offset": _frame_number(name) - _frame_number(anchor)})

    samples = []
    for name, image in kept.items():
        annotation = encode_annotation({"labels": labels[name], "anchors": anchors[name]})
        samples.append(Sample.single(keys[name], image.location, labels[name][0], annotation))
    return Listing(samples, class_names("imagenet"), class_subset, partial=bool(absent))


def _short_name(path: str) -> str:
    """Return `<folder>/<name>`, which the mapping files and a user's copy are sure to share. It becomes the key."""
    return without_extension("/".join(path.split("/")[-2:]))


def _frame_number(name: str) -> int:
    match = re.search(r"[0-9]{1,18}\Z", name)
    if not match:
        raise UsageError(f"The frame {name} has no number at the end of its name.")
    return int(match[0])


def _mapping_file(files: Files, name: str) -> SourceFile:
    copies = sorted((path for path in files if base_name(path) == name), key=len)
    if not copies:
        raise UsageError(f"The source lacks {name}. Give --source the folder that holds images and mapping files.")
    if len(copies) > 1 and len({b"".join(files[path].read().split()) for path in copies}) > 1:
        raise UsageError(f"The source has different copies of {name}: {some_of(copies)}. Pass only this set's folder.")
    return files[copies[0]]


def _read_mapping(files: Files, name: str, expected_type: Any) -> Any:
    return read_json(_mapping_file(files, name), expected_type, "the mapping file of that name")
