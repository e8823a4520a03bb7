"""Recognising a source and listing its samples."""

from pathlib import Path

from build_c.builders.packed import PACKED
from build_c.builders.sources.cifar import cifar_images
from build_c.builders.sources.coco import coco_listing
from build_c.builders.sources.demo import demo_images
from build_c.builders.sources.labelling import indexed_listing, own_listing, wordnet_listing
from build_c.builders.sources.listing import Listing, SourceRequest
from build_c.builders.sources.locations import Spool
from build_c.builders.sources.mapped_sets import MAPPED_SETS
from build_c.builders.sources.splits import Preference, preference
from build_c.builders.sources.tree import Tree
from build_c.builders.sources.unpacking import Contents, contents, local_tree, opened
from build_c.errors import UsageError

_ON_THE_HUB = {
    "imagenet": "hf://datasets/ILSVRC/imagenet-1k",
    "imagenet-p": "hf://datasets/ILSVRC/imagenet-1k",
    "cifar10": "hf://datasets/uoft-cs/cifar10",
    "cifar100": "hf://datasets/uoft-cs/cifar100",
    "mnist": "hf://datasets/ylecun/mnist",
}


def read_source(request: SourceRequest, scratch: Path) -> Listing:
    """List the samples without decoding any. What has no random access is copied into `scratch`."""
    suite = request.suite
    if suite == "demo":
        return wordnet_listing(request, Contents(demo_images()), {}, scratch)
    address = _ON_THE_HUB.get(suite) if request.source is None else request.source
    if address is None:
        what = "tiny-imagenet-200.zip" if suite == "tiny-imagenet" else "an archive of the images"
        raise UsageError(f"{suite} needs --source: {what}, or its folder.")
    if request.labels and suite not in ("imagenet", "imagenet-p", "tiny-imagenet"):
        raise UsageError(f"--labels gives ImageNet's WordNet ids; {suite} takes its labels from the source.")
    wanted = preference(suite, request.split)
    with Spool(scratch) as spool:
        tree = opened(_files(address, wanted), wanted, spool)
        batches = cifar_images(tree, suite, request.split or "test", spool) if "cifar" in suite else []
        source = Contents(batches, in_rows=True) if batches else contents(tree, wanted, spool)
    if not source.images:
        split = f" of {suite}'s {wanted[0]} split" if suite in (*_ON_THE_HUB, "tiny-imagenet") else ""
        raise UsageError(f"{address} holds no images{split}, as files, an archive, arrays or parquet.")
    if suite in PACKED and getattr(source.images[0].location, "shape", None):
        raise UsageError(f"{address} holds arrays, but `pack` stores image files as they are.")
    if suite == "folder":
        return own_listing(source)
    if suite == "coco":
        return coco_listing(request.annotations, source.images)
    if suite in ("cifar10", "cifar100", "mnist"):
        return indexed_listing(suite, source)
    if suite in MAPPED_SETS:
        return MAPPED_SETS[suite](source.images, tree, scratch)
    return wordnet_listing(request, source, tree, scratch)


def _files(address: str, wanted: Preference) -> Tree:
    if address.startswith("hf:"):
        from build_c.builders.sources.remote import hub_tree

        return hub_tree(address, wanted)
    if address.startswith(("http://", "https://")):
        raise UsageError(f"--source takes a path or hf://datasets/ORG/NAME; download {address} first.")
    return local_tree(address, wanted)
