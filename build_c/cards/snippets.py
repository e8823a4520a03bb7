"""The card's examples of reading the dataset."""

from build_c.cards.front_matter import split_name, timm_split_name
from build_c.manifests.dataset import Dataset
from build_c.variants import Variant


def usage(dataset: Dataset, repo: str | None) -> str:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    usual = Variant("fog", 3)
    variant = usual if usual in dataset.variants else dataset.variants[-1]
    image = settings.image_members(variant)[0]
    members = ", ".join(f'"{member}"' for member in ([image, "cls"] if manifest.classes else [image]))
    where = repr(repo).replace("'", '"') if repo else '"."'
    if repo:
        fetch = "from huggingface_hub import snapshot_download\n"
        root = (
            f'root = snapshot_download({where}, repo_type="dataset", allow_patterns=["_info.json", "data/{variant}/*"])'
        )
    else:
        fetch, root = "", 'root = "."'
    importing_os = "import os\n\n"  # `datasets` takes no "." for a folder
    parts = [
        "" if repo else 'Run these in this folder, or put its path in place of `os.getcwd()` or `"."`.\n',
        f"""With `datasets` (add `streaming=True` to read without a copy):

```python
{"" if repo else importing_os}from datasets import load_dataset

dataset = load_dataset({where if repo else "os.getcwd()"}, "{variant.corruption}", split="{split_name(variant)}")
image = dataset[0]["{image}"]
```

With `webdataset`:

```python
from glob import glob

import webdataset
{fetch}
{root}
shards = sorted(glob(f"{{root}}/data/{variant}/*.tar"))
dataset = webdataset.WebDataset(shards, shardshuffle=False).decode("pil").to_tuple({members})
image = next(iter(dataset))[0]
```

With build-c, which checks every shard against the manifest:

```python
import build_c

dataset = build_c.load({where}, "{variant.corruption}", {variant.severity})
key, image, label = next(iter(dataset))
```
""",
    ]
    if manifest.classes and not settings.has_sequences:
        advice = (
            "\nThe images are cropped already, so give timm's `validate.py` `--crop-pct 1.0`: "
            f"`--dataset wds/ --data-dir . --split {timm_split_name(variant)} --crop-pct 1.0`.\n"
        )
        parts.append(f"""With timm:

```python
{fetch}from timm.data import create_dataset

{root}
dataset = create_dataset("wds/", root=root, split="{timm_split_name(variant)}", batch_size=1)
image, label = next(iter(dataset))
```
{advice if settings.resize else ""}""")
    return "\n".join(filter(None, parts))
