"""Recognising a source and listing its samples."""

from pathlib import Path

from build_c.errors import UsageError
from build_c.sources.listing import Listing, SourceRequest
from build_c.sources.locations import Spool
from build_c.sources.rules import OpenedSource, SourceRules
from build_c.sources.splits import Preference
from build_c.sources.tree import Tree
from build_c.sources.unpacking import Contents, contents, local_tree, opened


def read_source(rules: SourceRules, request: SourceRequest, scratch: Path) -> Listing:
    """List the samples without decoding any. What has no random access is copied into `scratch`."""
    if rules.bundled:
        return rules.labelling(OpenedSource(request, Contents(rules.bundled()), {}, scratch))
    address = rules.default if request.source is None else request.source
    if address is None:
        raise UsageError(f"{request.title} needs --source: {rules.download}, or its folder.")
    wanted = ("train",) if request.split == "train" else rules.splits
    with Spool(scratch) as spool:
        tree = opened(_files(address, wanted), wanted, spool)
        batches = rules.own_form(tree, request, spool) if rules.own_form else []
        source = Contents(batches, in_rows=True) if batches else contents(tree, wanted, spool)
    if not source.images:
        split = f" of {request.title}'s {wanted[0]} split" if len(wanted) in (1, 2) else ""
        raise UsageError(f"{address} holds no images{split}, as files, an archive, arrays or parquet.")
    if rules.files_only and getattr(source.images[0].location, "shape", None):
        raise UsageError(f"{address} holds arrays, but `pack` stores image files as they are.")
    return rules.labelling(OpenedSource(request, source, tree, scratch))


def _files(address: str, wanted: Preference) -> Tree:
    if address.startswith("hf:"):
        from build_c.sources.remote import hub_tree

        return hub_tree(address, wanted)
    if address.startswith(("http://", "https://")):
        raise UsageError(f"--source takes a path or hf://datasets/ORG/NAME; download {address} first.")
    return local_tree(address, wanted)
