"""The configs and splits of a source, as the `datasets` library finds them."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
import yaml

from build_c.errors import UsageError, unknown_name
from build_c.manifests.manifest import Config
from build_c.sources.copies.files import SourceFiles
from build_c.sources.copies.patterns import matching
from build_c.sources.filenames import is_parquet
from build_c.sources.splits import split_named

_SHARD = re.compile(r"data/(\w+(?:\.\w+)*)-[0-9]{5}-of-[0-9]{5}[^/]*")
_KEYWORDS = {
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}


def read_card(source: SourceFiles) -> dict[str, Any]:
    """Return what the header of the source's card says about loading it."""
    if ".huggingface.yaml" in source.names:
        raise UsageError(
            "Each copy needs a .huggingface.yaml of its own. Move the keys of the source's into README.md."
        )
    text = source.fetch("README.md").read().decode("utf-8-sig", "replace") if "README.md" in source.names else ""
    match = re.match(r"\s*---\s*?\n(.*?)\n---", text, re.DOTALL)
    try:
        header = yaml.safe_load(match[1]) if match else {}
    except (yaml.YAMLError, ValueError):  # then `datasets` cannot read it either
        return {}
    return {key: header[key] for key in ("configs", "dataset_info") if isinstance(header, dict) and header.get(key)}


def find_configs(card: dict[str, Any], names: Collection[str]) -> list[Config]:
    """Return the configs that the card declares, or else one with all parquet files."""
    configs = []
    try:
        infos = {info.get("config_name", "default"): info for info in _as_list(card.get("dataset_info", []))}
        for declared in card.get("configs", [{}] if any(map(is_parquet, names)) else []):
            options = dict(declared)
            name, folder = options.pop("config_name", "default"), options.pop("data_dir", "")
            prefix = f"{folder.rstrip('/')}/" if folder else ""
            splits: dict[str, list[str]] = defaultdict(list)
            for entry in _as_list(options.pop("data_files", [])):
                entry = entry if isinstance(entry, dict) else {"split": "train", "path": entry}
                splits[str(entry["split"])] += [prefix + path for path in _as_list(entry["path"])]
            splits |= {} if splits else _splits_by_name([each for each in names if each.startswith(prefix)])
            found = {split: tuple(paths) for split, paths in splits.items() if split_files(paths, names)}
            if found:
                configs.append(Config(str(name), found, infos.get(name, {}).get("features"), options))
        return msgspec.json.decode(msgspec.json.encode(configs), type=list[Config])  # as a manifest will hold them
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"The configs in the source's README.md cannot be read ({error!r}).") from error


def split_files(patterns: Iterable[str], names: Collection[str]) -> list[str]:
    return list(dict.fromkeys(name for each in patterns for name in matching(each, names, any_case=False)))


def only_split(configs: list[Config], wanted: str) -> list[Config]:
    """Return the configs that have this split, without their others."""
    names = list(dict.fromkeys(split for config in configs for split in config.splits))
    same = [name for name in names if name == wanted] or [
        name for name in names if (split_named(name) or name.lower()) == (split_named(wanted) or wanted.lower())
    ]
    if not same:
        raise unknown_name("split", wanted, names)
    return [
        msgspec.structs.replace(config, splits={same[0]: config.splits[same[0]]})
        for config in configs
        if same[0] in config.splits
    ]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _splits_by_name(names: list[str]) -> dict[str, list[str]]:
    """Find the splits in the names of shards, else in those of folders, else in those of files."""
    names = [name for name in names if is_parquet(name)] or [name for name in names if name != "README.md"]
    files = defaultdict(list)
    for name in names:
        if shard := _SHARD.fullmatch(name):
            files[shard[1]].append(name)
    for end in ("(?:[-._ 0-9][^/]*)?/", r"[-._ 0-9][^/]*\Z"):
        for split, words in () if files else _KEYWORDS.items():
            if found := list(filter(re.compile(rf"(?<![^-._ 0-9/])(?:{words}){end}").search, names)):
                files[split] = found
    return {split: _shortest_patterns(found, names) for split, found in (files or {"train": names}).items()}


def _shortest_patterns(files: list[str], names: list[str]) -> list[str]:
    if len(files) > 1:
        start = glob.escape(os.path.commonprefix(files))  # noqa: RUF071 (it should end inside a name)
        pattern = f"{start}*.parquet" if is_parquet(files[0]) else f"{start}*"
        if matching(pattern, names, any_case=False) == files:
            return [pattern]
    return list(map(glob.escape, files))
