"""Comparing the files in a store with its manifest."""

from dataclasses import replace

from build_c.console import progress_bar
from build_c.files import file_sha256, temporary_folder
from build_c.manifests.dataset import CHECKSUMS_NAME
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, Shard
from build_c.manifests.verification import Verification, differences, manifest_problems
from build_c.remote.downloads import Downloads
from build_c.remote.store import NoDataset, Store, in_threads


def verify_remote(store: Store, revision: str | None, against: Manifest | None) -> Verification:
    """Download every file of a store's dataset, a few at a time, and compare it with the manifest."""
    try:
        snapshot = Downloads(store, revision).snapshot
        dataset = snapshot.dataset
    except NoDataset as error:
        return Verification((str(error),))
    problems = []
    if not snapshot.is_unfinished and dataset.variants:  # a job may be about to finish
        with temporary_folder() as folder:
            for name in {MANIFEST_NAME, CHECKSUMS_NAME} & snapshot.top_sizes.keys():
                snapshot.download(name, folder)
            problems += manifest_problems(replace(dataset, root=folder))
        if not dataset.layout.has_other_files:
            strays = sorted(set(snapshot.data_paths) - {shard.path for shard in dataset.shards})
            problems += [f"{path}: stray, not part of this dataset" for path in strays]
    present = snapshot.sizes

    def damage(shard: Shard) -> str | None:
        with temporary_folder() as folder:
            if shard.path in present and file_sha256(snapshot.get(shard.path, folder)) == shard.sha256:
                others = [file.path for file in dataset.layout.other_files(folder / shard.path) if file.path in present]
                list(in_threads(lambda path: snapshot.get(path, folder), others))
            return replace(dataset, root=folder).reader(shard).damage()

    with progress_bar("Checking", sum(shard.total_size for shard in dataset.shards), "B", delay=2) as bar:
        for shard, problem in zip(dataset.shards, in_threads(damage, dataset.shards), strict=True):
            bar.update(shard.total_size)
            if problem:
                problems.append(f"{shard.path}: {problem}")
    if against:
        problems += [f"differs from the other: {cause}" for cause in differences(dataset.manifest, against)]
    return Verification(tuple(problems), dataset.manifest.digest, len(dataset.shards))
