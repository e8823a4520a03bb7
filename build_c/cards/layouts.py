"""What a card and `croissant.json` say about each layout.

To describe a layout, subclass `LayoutCard` and put it into `LAYOUT_CARDS`. No other module here knows a layout.
"""

import json
from typing import Any

from build_c.cards.metadata import Quoted
from build_c.manifests.dataset import Dataset
from build_c.manifests.images import is_image_member
from build_c.manifests.layouts import Serial
from build_c.manifests.manifest import DEFAULT_LAYOUT, Manifest, Shard
from build_c.sources.classes import english_name
from build_c.variants import CLEAN, Variant

INFO_NAME = "_info.json"

Json = dict[str, Any]


class LayoutCard:
    """The description of a dataset's files. This base class fits every layout, because it looks inside none."""

    def __init__(self, dataset: Dataset, address: str | None) -> None:
        self.dataset, self.manifest = dataset, dataset.manifest
        self.address = address  # ORG/NAME, a bucket's URL, or None for a local folder
        self.repo = hub_repo(address)

    def loading_fields(self) -> Json:
        """Return the header's `configs` and `dataset_info`, with which `datasets` loads the files."""
        return {}

    def structure(self) -> str:
        """Return a few sentences that say what is in the files."""
        return ""

    def examples(self, variant: Variant) -> list[str]:
        """Return paragraphs that show how other libraries read one variant.

        Each example fetches only that variant, and defines a `dataset` that gives every sample once in a `DataLoader`.
        """
        return []

    def croissant(self, variant: Variant) -> tuple[list[Json], list[Json]]:
        """Return a variant's part of Croissant's `distribution` and `recordSet`. Every id starts with `data/`."""
        return [], []

    def files(self) -> dict[str, bytes]:
        """Return other small files that libraries need, by name. `cards.CARD_FILES` must list them."""
        return {}

    def file_object(self, shard: Shard, media_type: str) -> Json:
        """Describe a shard for Croissant.

        `mlcroissant` caches an unpacked archive by its URL alone, and all our datasets have the same paths. So a URL
        names the build's tag, and a relative one spells 16 bits of the shard's hash as `./` and `.//`.
        """
        if self.repo:
            start = f"{hub_url(self.repo)}/resolve/digest-{self.manifest.digest}/"
        else:
            start = "".join("./" if bit == "0" else ".//" for bit in f"{int(shard.sha256[:4], 16):016b}")
        return {
            "@type": "cr:FileObject",
            "@id": shard.path,
            "contentUrl": start + shard.path,
            "encodingFormat": media_type,
            "sha256": shard.sha256,
        }


_DATASETS_EXAMPLE = """With `datasets`. Without `streaming=True`, it would fetch all severities of the corruption.

```python
{import_os}from datasets import load_dataset

dataset = load_dataset({path}, "{corruption}", split="{split}", streaming=True).with_format("{format}")
```"""

_WEBDATASET_EXAMPLE = """With `webdataset`. `empty_check=False` allows more workers than shards.

```python
from glob import glob

import webdataset
{import_download}
root = {root}
shards = sorted(glob(f"{{root}}/data/{variant}/*.tar"))
dataset = webdataset.WebDataset(shards, shardshuffle=False, empty_check=False).decode("rgb8"){to_tuple}
```"""

_TIMM_EXAMPLE = """With timm. Do not read from `dataset` before the `DataLoader` does, or every worker will give every \
sample.{crop_advice}

```python
{import_download}from timm.data import create_dataset
from torchvision.transforms import ToTensor

root = {root}
dataset = create_dataset("wds/", root=root, split="{timm_split}", batch_size=1, transform=ToTensor())
```"""

_CROP_ADVICE = " The images are cropped already, so give timm's `validate.py` `--crop-pct 1.0`."

# The type that `datasets` gives a member, by its extension.
_DTYPES = {
    **dict.fromkeys(("json", "jsn", "npy", "npz"), "json"),
    **dict.fromkeys(("txt", "text", "transcript"), "string"),
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), "int64"),
}


class WebDatasetCard(LayoutCard):
    """Tar files, with one config for each corruption and one split for each severity."""

    @property
    def _label_member(self) -> str:
        if self.manifest.classes:
            return "cls"
        return "json" if self.manifest.source.annotated else ""

    def loading_fields(self) -> Json:
        # One shared dict, so that YAML writes it only once. `datasets` itself writes the names in this form.
        names = {Quoted(label): Quoted(name) for label, name in enumerate(readable_classes(self.manifest))}
        configs, infos = [], []
        for name, variants in self.dataset.variants_by_corruption.items():
            # Without the digest, `datasets` would serve a rebuilt folder from its cache of the old one.
            description = f"build-c digest {self.manifest.digest}"
            data_files = [{"split": split_name(variant), "path": f"data/{variant}/*.tar"} for variant in variants]
            configs.append({"config_name": name, "description": description, "data_files": data_files})
            count = self.manifest.source.samples  # with it, `datasets` notices a missing shard
            splits = [
                {"name": split_name(variant), "num_bytes": self.dataset.size(variant), "num_examples": count}
                for variant in variants
            ]
            infos.append({"config_name": name, "features": self._features(variants[0], names), "splits": splits})
        return {"configs": configs, "dataset_info": infos}

    def _features(self, variant: Variant, class_names: dict[Quoted, Quoted]) -> list[Json]:
        images = self.manifest.settings.image_members(variant)
        features: list[Json] = [{"name": Quoted(member), "dtype": "image"} for member in images]
        if class_names:
            features.append({"name": "cls", "dtype": {"class_label": {"names": class_names}}})
        if self.manifest.source.annotated:
            features.append({"name": "json", "dtype": "json"})
        for member in self.manifest.source.extras:
            dtype = "image" if is_image_member(member) else _DTYPES.get(member.rpartition(".")[2].lower(), "binary")
            features.append({"name": Quoted(member), "dtype": dtype})
        return [*features, {"name": "__key__", "dtype": "string"}]

    def structure(self) -> str:
        extension = self.manifest.settings.extension
        members = [f"its image `<key>.{extension}`"]
        if self.manifest.settings.has_sequences:
            members = [f"the frames of its sequence, from `<key>.00.{extension}` on"]
        if self.manifest.classes:
            members.append("its class number `<key>.cls`")
        if self.manifest.source.annotated:
            members.append("its annotations `<key>.json`")
        return (
            f"The shards are WebDataset tar files, under `data/<corruption>/<severity>/`. A sample has "
            f"{', and '.join(members)}. In `datasets`, a corruption is a config, and its splits are named like "
            "`severity_3`. The config `clean` has the one split `test`."
        )

    def examples(self, variant: Variant) -> list[str]:
        settings, repo, timm_split = self.manifest.settings, self.repo, _timm_split_name(variant)
        source, templates = self.manifest.source, [_DATASETS_EXAMPLE, _WEBDATASET_EXAMPLE]
        if self.manifest.classes and not settings.has_sequences and "tar" not in timm_split:  # or timm sees a path
            templates.append(_TIMM_EXAMPLE)
        members = ", ".join(f'"{member}"' for member in (settings.extension, self._label_member) if member)
        patterns = f'["{INFO_NAME}", "data/{variant}/*"]'
        values = {
            "variant": variant,
            "corruption": variant.corruption,
            "split": split_name(variant),
            "timm_split": timm_split,
            "to_tuple": "" if settings.has_sequences else f".to_tuple({members})",
            "format": "torch" if source.annotated or source.extras else "numpy",  # torch cannot batch NumPy's objects
            "path": f'"{repo}"' if repo else "os.getcwd()",  # `datasets` does not accept "." as a folder
            "import_os": "" if repo else "import os\n\n",
            "root": f'snapshot_download("{repo}", repo_type="dataset", allow_patterns={patterns})' if repo else '"."',
            "import_download": "from huggingface_hub import snapshot_download\n" if repo else "",
            "crop_advice": _CROP_ADVICE if settings.resize else "",
        }
        return [template.format_map(values) for template in templates]

    def croissant(self, variant: Variant) -> tuple[list[Json], list[Json]]:
        shards = self.dataset.shards_by_variant[variant]
        return self._records(f"data/{variant}", shards, self.manifest.settings.extension, self._label_member)

    def _records(self, records: str, stored: list[Shard], image: str, label: str) -> tuple[list[Json], list[Json]]:
        """A record is the member `image`, joined by its key with the member `label`: a class, annotations or none."""
        manifest, shards = self.manifest, [self.file_object(shard, "application/x-tar") for shard in stored]

        def file_set(member: str, media_type: str) -> Json:
            return {
                "@type": "cr:FileSet",
                "@id": f"{records}/*.{member}",
                "containedIn": [{"@id": shard["@id"]} for shard in shards],
                "encodingFormat": media_type,
                "includes": f"*.{member}",
            }

        images = file_set(image, f"image/{manifest.settings.format}")
        key = croissant_field(f"{records}/key", "sc:Text", images, "fullpath", "([^.]+)")
        fields = [key, croissant_field(f"{records}/image", "sc:ImageObject", images, "content")]
        if manifest.settings.has_sequences or any(map(is_image_member, manifest.source.extras)):
            fields.append(croissant_field(f"{records}/member", "sc:Text", images, "filename", r"[^.]+\.(.+)"))
        record_set = {"@type": "cr:RecordSet", "@id": records, "field": fields}
        if not label:
            return [*shards, images], [record_set]
        labels, data_type = file_set(label, "text/plain"), "sc:Integer" if manifest.classes else "sc:Text"
        label_fields = [
            croissant_field(f"{records}/labels/key", "sc:Text", labels, "fullpath", "([^.]+)"),
            croissant_field(f"{records}/labels/label", data_type, labels, "content"),
        ]
        key["references"] = {"field": {"@id": f"{records}/labels/key"}}
        source = {"field": {"@id": f"{records}/labels/label"}}
        fields.append({"@type": "cr:Field", "@id": f"{records}/label", "dataType": data_type, "source": source})
        label_set = {"@type": "cr:RecordSet", "@id": f"{records}/labels", "field": label_fields}
        return [*shards, images, labels], [record_set, label_set]

    def files(self) -> dict[str, bytes]:
        """timm reads its splits from `_info.json`."""
        splits = {}
        for variant in self.dataset.variants:
            shards = self.dataset.shards_by_variant[variant]
            splits[_timm_split_name(variant)] = {
                "name": _timm_split_name(variant),
                "filenames": [shard.path for shard in shards],
                "shard_lengths": [shard.samples for shard in shards],
                "num_samples": self.manifest.source.samples,
            }
        return {INFO_NAME: json.dumps({"name": self.manifest.settings.suite, "splits": splits}).encode()}


LAYOUT_CARDS: dict[str, type[LayoutCard]] = {DEFAULT_LAYOUT: WebDatasetCard}


def layout_card(dataset: Dataset, address: str | None) -> LayoutCard:
    if dataset.is_manifest_only:  # it has no files to describe
        return LayoutCard(dataset, address)
    from build_c.cards.copies import COPY_CARDS  # these import this module
    from build_c.cards.streams import SerialCard

    cards = LAYOUT_CARDS | COPY_CARDS | {Serial.name: SerialCard}
    return cards.get(dataset.layout.name, LayoutCard)(dataset, address)


def croissant_field(name: str, data_type: str, file_set: Json, file_property: str, regex: str = "") -> Json:
    """Describe a field that is a property of each file in a set, or the first group of `regex` in it."""
    source: Json = {"fileSet": {"@id": file_set["@id"]}, "extract": {"fileProperty": file_property}}
    if regex:
        source["transform"] = {"regex": regex}
    return {"@type": "cr:Field", "@id": name, "dataType": data_type, "source": source}


def readable_classes(manifest: Manifest) -> list[str]:
    """Return the class names, with English words in place of WordNet ids if the names then stay unique."""
    names = [english_name(name) for name in manifest.classes]
    return names if len(set(names)) == len(names) else list(manifest.classes)


def hub_repo(address: str | None) -> str | None:
    return None if not address or "://" in address else address


def hub_url(repo: str) -> str:
    from huggingface_hub import constants  # a local build does not need the Hub's client

    return f"{constants.ENDPOINT}/datasets/{repo}"


def split_name(variant: Variant) -> str:
    return "test" if variant == CLEAN else f"severity_{variant.severity}"


def _timm_split_name(variant: Variant) -> str:
    return "clean" if variant == CLEAN else f"{variant.corruption}_{variant.severity}"
