"""WebDataset: the files that share a name up to its first dot are one sample."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.containers.locations import Found, Span, Stored
from build_c.sources.containers.surroundings import Surroundings, is_side_file
from build_c.sources.containers.tree import Tree, is_image
from build_c.sources.keys import original_name
from build_c.sources.mask_names import says_image, says_mask

Group = dict[str, str]  # a sample's files, by what follows its name

_WORD = re.compile(r"[a-z][a-z_.-]*[0-9]?")
_KIND = re.compile(r"(?=.{,90}\Z)[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_LABEL_KINDS = ("cls", "class")
_JPEG = ("jpg", "jpeg")


def grouped_images(tree: Tree, asked: str | None, surroundings: Surroundings) -> list[Found] | None:
    """None if the files are plain ones. `asked` is the member that the user says is the image."""
    groups = _groups(tree)
    labelled = any(_is_label(kind) for group in groups.values() for kind in group)
    in_shards = all(isinstance(tree[name], Span) for group in groups.values() for name in group.values())
    if not groups or not (labelled or asked or (in_shards and _have_fields(list(groups.values())))):
        return None
    in_json = not labelled and _json_label(tree, next(iter(groups.values()))) is not None
    if in_json:
        log.info("Taking each sample's label from its json member.")
    images, used, chosen = [], set(), Counter[str]()
    for stem, group in groups.items():
        if (kind := _image_kind(stem, group, asked)) is None:
            continue
        if sum(is_image(f".{each}") for each in group) > 1:
            chosen[kind] += 1
        label = _label_kind(group)
        others = {
            _carried_as(each): group[each] for each in group if each not in (kind, label) and _KIND.fullmatch(each)
        }
        name = f"{stem}.{group[kind].rpartition('.')[2]}"
        images.append(
            Found(
                original_name(name) if labelled else name,  # such names are keys already
                tree[group[kind]],
                _class_number(tree[group[label]]) if label else _json_label(tree, group) if in_json else None,
                tuple((each, tree[others[each]]) for each in sorted(others)),
            )
        )
        used |= {group[kind], group.get(label or "", ""), *others.values()}
    if asked and not images:
        kinds = sorted({kind for group in groups.values() for kind in group if is_image(f".{kind}")})
        raise UsageError(f"No sample has the member {asked!r} for --image-member; they have {some_of(kinds)}.")
    if chosen and not asked:
        log.info(f"Of each sample's pictures, taking {some_of(list(chosen))} as the image.")
    surroundings.passed_over += (name for name in tree if name not in used and not is_side_file(name))
    return images


def _stems(name: str) -> Iterator[str]:
    """What comes before each dot of the file's name, the longest first."""
    start, end = name.rfind("/") + 1, len(name)
    while (end := name.rfind(".", start + 1, end)) > 0:
        yield name[:end]


def _groups(tree: Tree) -> dict[str, Group]:
    """A name that has a label of its own keeps its dots, as in `22.01.png` with `22.01.cls`."""
    groups: dict[str, Group] = defaultdict(dict)
    for name in filter(is_image, tree):
        stems = list(_stems(name))
        stem = next((stem for stem in stems if f"{stem}.cls" in tree), stems[-1])
        if groups[stem].setdefault(kind := name[len(stem) + 1 :].lower(), name) != name:
            groups[stem][f"other.{kind}"] = name
    for name in tree:
        if not is_image(name) and (owner := next((stem for stem in _stems(name) if stem in groups), None)):
            groups[owner][name[len(owner) + 1 :].lower()] = name
    return dict(groups)


def _role(kind: str) -> str:
    return kind.rpartition(".")[0]


def _have_fields(groups: list[Group]) -> bool:
    """Whether what follows the first dot names a part of a sample, and not an image of its own."""
    pictures = [[kind for kind in group if is_image(f".{kind}")] for group in groups]
    roles = Counter(role for kinds in pictures for role in set(map(_role, kinds)))
    for role, count in roles.items():
        common = count > 1 and 2 * count > len(groups)
        if role and not (_WORD.fullmatch(role) and (common or says_mask(role) or says_image(role))):
            return False
    twins = sum(len(set(map(_role, kinds))) < len(kinds) for kinds in pictures)  # as `a.jpg` and `a.png`
    if twins and (twins < 2 or 2 * twins <= len(groups)):
        return False
    return any(len(group) > 1 for group in groups)


def _image_kind(stem: str, group: Group, asked: str | None) -> str | None:
    kinds = [kind for kind in group if is_image(f".{kind}")]
    if asked:
        return next((kind for kind in kinds if asked.lower().lstrip(".") in (kind, _role(kind))), None)
    kinds = [kind for kind in kinds if not says_mask(kind)]
    kinds = [kind for kind in kinds if not _role(kind)] or [kind for kind in kinds if says_image(kind)] or kinds
    kinds = [kind for kind in kinds if kind in _JPEG] or kinds
    if len(kinds) > 1:
        raise UsageError(
            f"The sample {stem} has the pictures {some_of(kinds)}. Keep one, or tell `build-c folder` which is the "
            "image with --image-member; if each is an image of its own, pass a folder of the pictures alone."
        )
    return kinds[0] if kinds else None


def _carried_as(kind: str) -> str:
    """`jpg`, `png` and `cls` are the built dataset's own members."""
    return "mask.png" if kind == "png" else f"other.{kind}" if kind in (*_JPEG, "cls") else kind


def _is_label(kind: str) -> bool:
    return kind.rpartition(".")[2] in _LABEL_KINDS or kind == "cls.txt"


def _label_kind(group: Group) -> str | None:
    kinds = ["cls"] if "cls" in group else list(filter(_is_label, group))
    if len(kinds) > 1:
        raise UsageError(f"Both {group[kinds[0]]} and {group[kinds[1]]} could be the label; name it `.cls` alone.")
    return kinds[0] if kinds else None


def _json_label(tree: Tree, group: Group) -> int | None:
    try:
        label = json.loads(tree[group["json"]].read())["label"]
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    return label if type(label) is int and label != -1 else None


def _class_number(file: Stored) -> int | None:
    try:
        number = int(file.read())
    except ValueError:
        raise UsageError(f"{file.describe()} must hold a class number.") from None
    return None if number == -1 else number
