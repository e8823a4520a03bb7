"""Datasets whose pixels tell a model what to predict, so that every score can be worked out on paper."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

import build_c
from build_c.evaluation.models import registry
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import About, Block, Manifest, Settings, Shard, Source, default_shard_path
from build_c.variants import CLEAN, Variant

CLASSES = 10
MODEL = f"{__name__}:nearest"
batches = []


def nearest(batch):
    """Rank the classes by how near they are to the middle pixel's value. A tie goes to the lower one."""
    batches.append(batch)
    value = batch[:, batch.shape[1] // 2, batch.shape[2] // 2, 0].astype(int)
    return -np.abs(np.arange(CLASSES) - value[:, None])


def always_zero(batch):
    return np.tile(-np.arange(CLASSES), (len(batch), 1))


class Hashing:
    """Every pixel decides the whole output. It counts its images, and fails once it has seen `most`."""

    def __init__(self, most=None):
        self.images, self.most = 0, most

    def __call__(self, batch):
        assert self.most is None or self.images < self.most
        self.images += len(batch)
        return [np.frombuffer(hashlib.shake_128(image.tobytes()).digest(2000), np.uint16) for image in batch]


def register_named_kind(monkeypatch, class_names, function=always_zero):
    """Make the model `named` run `function`, and give it class names such as `cat|dog`."""

    class Named(build_c.Model):
        def __init__(self, spec):
            super().__init__(spec)
            self.class_names = dict(enumerate(class_names.split("|")))

        def predict(self, images):
            return function(images)

    monkeypatch.setattr(registry, "_REGISTERED", {})
    build_c.register_model_kind("named", lambda spec: spec.name == "named", Named)


def paint(
    folder,
    labels,
    images,
    *,
    shard_size=2,
    partial=False,
    subset=None,
    extras=None,
    classes=None,
    masks=None,
    categories=None,
    **settings,
):
    """Write a dataset. `images` maps `clean/0` or `fog/3` to each sample's grey value, image or list of frames."""
    root, count = Path(folder), len(images["clean/0"])
    defaults = {"suite": "imagenet", "recipe": "imagenet", "resize": None, "format": "jpeg"}
    settings = Settings(**defaults | settings, split=None, seed=0, shard_size=shard_size, limit=None, subset=None)
    blocks = [range(start, min(start + shard_size, count)) for start in range(0, count, shard_size)]
    shards = []
    for name, samples in images.items():
        variant = Variant(name.split("/")[0], int(name.split("/")[1]))
        for number, block in enumerate(blocks):
            members = {}
            for index in block:
                frames = samples[index] if isinstance(samples[index], list) else [samples[index]]
                for member, frame in zip(settings.image_members(variant), frames, strict=True):
                    members[f"{index:05}.{member}"] = _png(frame)
                if labels:
                    members[f"{index:05}.cls"] = str(labels[index]).encode()
                if extras:
                    members[f"{index:05}.json"] = json.dumps(extras[index]).encode()
                if masks:
                    members[f"{index:05}.mask.png"] = _png(masks[index])
            shards.append(_write_shard(root, default_shard_path(variant, number), members, len(block)))
    listed = tuple(Block(number, len(block), "0" * 32) for number, block in enumerate(blocks))
    manifest = Manifest(
        settings=settings,
        about=About("Painted", "", (), False),
        source=Source(count, "0" * 64, "0" * 32, partial, bool(extras), listed, (), ("mask.png",) if masks else ()),
        classes=classes or tuple(f"class{index}" for index in range(CLASSES) if labels),
        class_subset=subset,
        annotation_header=categories and {"categories": [{"id": id, "name": categories[id]} for id in categories]},
        shards=tuple(shards),
    ).sealed()
    assert manifest.variants[0] == CLEAN
    Dataset(root, manifest, manifest.variants).write_manifest()
    return root


def _png(image):
    content = io.BytesIO()
    Image.fromarray(np.full((4, 4, 3), image, np.uint8) if np.isscalar(image) else image).save(content, "PNG")
    return content.getvalue()


def _write_shard(root, path, members, samples):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(root / path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    content = (root / path).read_bytes()
    return Shard(path, samples, len(content), hashlib.sha256(content).hexdigest(), "0" * 32)
