"""What a card and `croissant.json` say about a copy of a source, in the source's own layout."""

import json
from typing import Any

from build_c.cards.layouts import Json, LayoutCard, croissant_field, hub_url
from build_c.cards.metadata import Quoted, to_yaml
from build_c.errors import some_of
from build_c.manifests.manifest import Config
from build_c.markup import markdown_text
from build_c.variants import CLEAN, Variant

_OVERRIDES_NAME = ".huggingface.yaml"  # `datasets` reads it after the README.md beside it

_DATASETS_EXAMPLE = """With `datasets`. A config is one variant, and has the source's splits.

```python
{import_os}from datasets import load_dataset

dataset = load_dataset({path}, {config}, split={split})
```"""


class CopyCard(LayoutCard):
    """A folder for each variant, which the source's own harness reads."""

    def structure(self) -> str:
        words = some_of([markdown_text(word) for word in self.manifest.settings.images], 20)
        return (
            f"Each folder `data/<corruption>/<severity>/` is a copy of the source, in which only these images differ: "
            f"{words}. `data/clean/0` has the source's own files. `index/` lists every file with its hash."
        )

    def examples(self, variant: Variant) -> list[str]:
        return [f"Point the code that reads the source at a variant's folder, such as `data/{variant}`."]

    def croissant(self, variant: Variant) -> tuple[list[Json], list[Json]]:
        """A record is a file. What the files mean is for the source to say."""
        files = self._file_set(variant, "**", "application/octet-stream")
        fields = [
            croissant_field(f"data/{variant}/path", "sc:Text", files[-1], "fullpath"),
            croissant_field(f"data/{variant}/content", "sc:Text", files[-1], "content"),
        ]
        return files, [{"@type": "cr:RecordSet", "@id": f"data/{variant}", "field": fields}]

    def files(self) -> dict[str, bytes]:
        """`datasets` caches a folder by its card and its last name, so it would take `fog/3` for `snow/3`."""
        copy = self.manifest.source.copy
        if not copy or not copy.has_card:
            return {}
        names = [(config, config.name) for config in copy.configs]
        settings = self.manifest.settings
        is_whole = not settings.limit and "split" not in settings.reading
        return {
            f"data/{variant}/{_OVERRIDES_NAME}": to_yaml(
                self._fields([(variant, "", *each) for each in names])
            ).encode()
            for variant in self.dataset.variants
            if not (variant == CLEAN and is_whole)
        }

    def _fields(self, entries: list[tuple[Variant, str, Config, str]]) -> Json:
        """Describe configs to `datasets`. Each entry has a variant, its folder, the source's config and a name."""
        configs, infos = [], []
        for variant, folder, config, name in entries:
            options = {key: value for key, value in config.options.items() if key != "default" or not folder}
            splits = [
                {"split": Quoted(split), "path": [Quoted(folder + path) for path in paths]}
                for split, paths in config.splits.items()
            ]
            description = f"build-c digest {self.manifest.digest}, {variant}"  # it keeps the caches apart
            configs.append({**options, "config_name": Quoted(name), "description": description, "data_files": splits})
            infos.append({"config_name": Quoted(name), **({"features": config.features} if config.features else {})})
        has_features = any("features" in info for info in infos)
        return {"configs": configs} | ({"dataset_info": infos} if has_features or not entries[0][1] else {})

    def _file_set(self, variant: Variant, pattern: str, media_type: str) -> list[Json]:
        files: dict[str, Any] = {
            "@type": "cr:FileSet",
            "@id": f"data/{variant}/files",
            "encodingFormat": media_type,
            "includes": f"data/{variant}/{pattern}",
        }
        if not self.repo:
            return [files]
        repository = {
            "@type": "cr:FileObject",
            "@id": f"data/{variant}/repository",
            "contentUrl": hub_url(self.repo),
            "encodingFormat": "git+https",
            "sha256": "main",
        }
        return [repository, files | {"containedIn": {"@id": repository["@id"]}}]


class ParquetCard(CopyCard):
    """Each variant is also a config of `datasets`: `fog_3`, or `art-fog_3` if the source has several."""

    def loading_fields(self) -> Json:
        entries = [
            (variant, f"data/{variant}/", config, self._config_name(config, variant))
            for variant in self.dataset.variants
            for config in self._configs
        ]
        return self._fields(entries) if entries else {}

    def examples(self, variant: Variant) -> list[str]:
        paragraphs = super().examples(variant)
        for config in self._configs[:1]:
            example = _DATASETS_EXAMPLE.format(
                import_os="" if self.repo else "import os\n\n",
                path=json.dumps(self.repo) if self.repo else "os.getcwd()",
                config=json.dumps(self._config_name(config, variant)),
                split=json.dumps(list(config.splits)[-1]),
            )
            paragraphs.append(example)
        return paragraphs

    @property
    def _configs(self) -> tuple[Config, ...]:
        return self.manifest.source.copy.configs if self.manifest.source.copy else ()

    def _config_name(self, config: Config, variant: Variant) -> str:
        name = variant.corruption if variant == CLEAN else f"{variant.corruption}_{variant.severity}"
        return name if len(self._configs) == 1 or config.name == "default" else f"{config.name}-{name}"


COPY_CARDS = {"tree": CopyCard, "parquet": ParquetCard, "arrays": CopyCard}
