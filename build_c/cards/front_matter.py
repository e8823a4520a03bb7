"""What programs read about a dataset: the card's YAML for `datasets`, and `_info.json` for timm."""

from typing import Any

import yaml

from build_c.cards.about import license_metadata
from build_c.manifests.dataset import Dataset
from build_c.manifests.pixels import is_picture
from build_c.variants import CLEAN, Variant

_DTYPES = {
    **dict.fromkeys(("json", "jsn", "npy", "npz"), "json"),
    **dict.fromkeys(("txt", "text", "transcript"), "string"),
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), "int64"),
}


class _Text(str):
    """Always quoted, so that no YAML version reads a class called `1e3` or `no` as anything but text."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(_Text, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def split_name(variant: Variant) -> str:
    return "test" if variant == CLEAN else f"severity_{variant.severity}"


def timm_split_name(variant: Variant) -> str:
    return "clean" if variant == CLEAN else f"{variant.corruption}_{variant.severity}"


def front_matter(dataset: Dataset, *, with_configs: bool) -> str:
    manifest = dataset.manifest
    metadata: dict[str, Any] = {
        "pretty_name": _Text(manifest.about.title),
        **{name: _Text(value) for name, value in license_metadata(manifest.about.license).items()},
        "tags": ["robustness", "webdataset", "build-c"],
    }
    if manifest.classes:
        metadata["task_categories"] = ["image-classification"]
    if with_configs:
        metadata |= _configs(dataset)
    return f"---\n{yaml.dump(metadata, Dumper=_Dumper, sort_keys=False, width=10**9)}---\n"


def _configs(dataset: Dataset) -> dict[str, Any]:
    manifest = dataset.manifest
    # One list for every config, which YAML writes once, under an anchor.
    class_names = [_Text(name) for name in manifest.classes]
    configs, infos = [], []
    for name, variants in dataset.variants_by_corruption.items():
        features: list[dict[str, Any]] = [
            {"name": _Text(member), "dtype": "image"} for member in manifest.settings.image_members(variants[0])
        ]
        if class_names:
            features.append({"name": "cls", "dtype": {"class_label": {"names": class_names}}})
        if manifest.source.annotated:
            features.append({"name": "json", "dtype": "json"})
        features += [{"name": _Text(kind), "dtype": _dtype(kind)} for kind in manifest.source.extras]
        features.append({"name": "__key__", "dtype": "string"})
        configs.append(
            {
                "config_name": name,
                # Without the digest, `datasets` serves a rebuilt folder from its cache of the old one.
                "description": f"build-c digest {manifest.digest}",
                "data_files": [{"split": split_name(each), "path": f"data/{each}/*.tar"} for each in variants],
            }
        )
        # With the counts, `datasets` notices a missing shard.
        splits = [
            {"name": split_name(each), "num_bytes": dataset.size(each), "num_examples": manifest.source.samples}
            for each in variants
        ]
        infos.append({"config_name": name, "features": features, "splits": splits})
    return {"configs": configs, "dataset_info": infos}


def _dtype(kind: str) -> str:
    """What `datasets` makes of a member, which it tells by the extension."""
    return "image" if is_picture(kind) else _DTYPES.get(kind.rpartition(".")[2].lower(), "binary")


def timm_info(dataset: Dataset) -> dict[str, Any]:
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
