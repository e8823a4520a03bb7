"""A dataset's metadata: the user's title, licence and authors, the card's YAML header, and timm's `_info.json`."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.manifests.images import is_image_member
from build_c.manifests.manifest import Manifest
from build_c.tables import read_text
from build_c.variants import CLEAN, Variant

LICENSE_NAME = "LICENSE"

_MAX_LINE_LENGTH = 300
_MAX_DESCRIPTION_BYTES = 1_000_000
# The Hub refuses a card whose `license` is not on its list. These are the ones on it that are used for data.
_HUB_LICENSES = re.compile(
    r"apache-2\.0|mit|bsd-[23]-clause|cc0-1\.0|cc-by-(2\.0|2\.5|3\.0|4\.0)|cc-by-sa-[34]\.0|cc-by-nc(-sa)?-[234]\.0"
    r"|cc-by-nd-4\.0|cc-by-nc-nd-[34]\.0|cdla-sharing-1\.0|cdla-permissive-[12]\.0|c-uda|odc-by|odbl|pddl"
    r"|gpl-[23]\.0|lgpl-(2\.1|3\.0)|agpl-3\.0|mpl-2\.0|unlicense|openrail"
)
# The type that `datasets` gives a member, by its extension.
_DTYPES = {
    **dict.fromkeys(("json", "jsn", "npy", "npz"), "json"),
    **dict.fromkeys(("txt", "text", "transcript"), "string"),
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), "int64"),
}


def about_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of `About` that the given options set."""
    fields: dict[str, Any] = {key: _one_line(key, options[key]) for key in ("title", "license") if key in options}
    if "author" in options:
        fields["authors"] = tuple(_one_line("author", name) for name in options["author"])
    if "description" in options:
        text = read_text(options["description"], _MAX_DESCRIPTION_BYTES)
        fields["description"] = "\n".join(text.splitlines()).strip()
    return fields


def _one_line(option: str, value: str) -> str:
    line = " ".join(value.split())
    if not line or len(line) > _MAX_LINE_LENGTH or re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", line):
        raise UsageError(f"--{option} takes 1 to {_MAX_LINE_LENGTH} printable characters; got {line[:40]!r}.")
    return line


def license_metadata(license: str) -> dict[str, str]:
    """Return the header's licence fields. One that the Hub does not list needs a name and a file, which push writes."""
    name = re.sub(r"[^a-z0-9.]+", "-", license.lower()).strip("-.")
    if _HUB_LICENSES.fullmatch(name):
        return {"license": name}
    return {"license": "other", "license_name": name[:60].strip("-.") or "source-terms", "license_link": LICENSE_NAME}


class _Quoted(str):
    """Text that YAML always quotes, so that no parser reads a class named `1e3` or `no` as a number or a boolean."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(_Quoted, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def yaml_header(dataset: Dataset, *, with_configs: bool) -> str:
    """Return the YAML at the top of a card. Its configs are what lets `datasets` load the shards."""
    manifest = dataset.manifest
    header: dict[str, Any] = {
        "pretty_name": _Quoted(manifest.about.title),
        **{name: _Quoted(value) for name, value in license_metadata(manifest.about.license).items()},
        "tags": ["robustness", dataset.layout.name, "build-c"],
    }
    if manifest.classes:
        header["task_categories"] = ["image-classification"]
    if with_configs and "datasets" in dataset.layout.libraries:
        header |= _configs(dataset)
    return f"---\n{yaml.dump(header, Dumper=_Dumper, sort_keys=False, width=10**9)}---\n"


def _configs(dataset: Dataset) -> dict[str, Any]:
    """Describe one config for each corruption, with one split for each severity."""
    manifest = dataset.manifest
    class_names = [_Quoted(name) for name in manifest.classes]  # one shared list, so that YAML writes it only once
    configs, infos = [], []
    for name, variants in dataset.variants_by_corruption.items():
        # Without the digest, `datasets` would serve a rebuilt folder from its cache of the old one.
        description = f"build-c digest {manifest.digest}"
        data_files = [{"split": split_name(variant), "path": shard_glob(dataset, variant)} for variant in variants]
        configs.append({"config_name": name, "description": description, "data_files": data_files})
        # With the counts, `datasets` notices a missing shard.
        splits = [
            {"name": split_name(variant), "num_bytes": dataset.size(variant), "num_examples": manifest.source.samples}
            for variant in variants
        ]
        infos.append({"config_name": name, "features": _features(manifest, variants[0], class_names), "splits": splits})
    return {"configs": configs, "dataset_info": infos}


def _features(manifest: Manifest, variant: Variant, class_names: list[_Quoted]) -> list[dict[str, Any]]:
    features: list[dict[str, Any]] = [
        {"name": _Quoted(member), "dtype": "image"} for member in manifest.settings.image_members(variant)
    ]
    if class_names:
        features.append({"name": "cls", "dtype": {"class_label": {"names": class_names}}})
    if manifest.source.annotated:
        features.append({"name": "json", "dtype": "json"})
    for member in manifest.source.extras:
        dtype = "image" if is_image_member(member) else _DTYPES.get(member.rpartition(".")[2].lower(), "binary")
        features.append({"name": _Quoted(member), "dtype": dtype})
    return [*features, {"name": "__key__", "dtype": "string"}]


def timm_info(dataset: Dataset) -> dict[str, Any]:
    """Return the content of `_info.json`, which timm needs to read the shards."""
    splits = {}
    for variant in dataset.variants:
        shards = dataset.shards_by_variant[variant]
        splits[timm_split_name(variant)] = {
            "name": timm_split_name(variant),
            "filenames": [shard.path for shard in shards],
            "shard_lengths": [shard.samples for shard in shards],
            "num_samples": dataset.manifest.source.samples,
        }
    return {"name": dataset.manifest.settings.suite, "splits": splits}


def shard_folder(dataset: Dataset, variant: Variant) -> str:
    return dataset.shards_by_variant[variant][0].path.rpartition("/")[0]


def shard_glob(dataset: Dataset, variant: Variant) -> str:
    return f"{shard_folder(dataset, variant)}/*.{dataset.layout.extension}"


def split_name(variant: Variant) -> str:
    return "test" if variant == CLEAN else f"severity_{variant.severity}"


def timm_split_name(variant: Variant) -> str:
    return "clean" if variant == CLEAN else f"{variant.corruption}_{variant.severity}"
