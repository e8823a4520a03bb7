"""`build` and `reproduce`. A new build, a resumed one, a repair and a rebuild all take the same path."""

from pathlib import Path

from build_c.addresses import is_url
from build_c.builders.destinations import Destination, Folder, HashOnly
from build_c.builders.estimates import warn_of_small_images
from build_c.builders.job import BuildJob, open_job
from build_c.builders.plan import VariantsByBlock
from build_c.builders.spec import BuildSpec, Execution, make_spec, spec_from_manifest
from build_c.console import format_size, log
from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest
from build_c.options import Options


def build(suite: str, options: Options) -> Path | str:
    """Build, resume, repair or extend a dataset, and return its folder or address."""
    dataset = _build_as_asked(make_spec(suite, options), options)
    return dataset.address or dataset.root


def reproduce(manifest: Manifest, options: Options) -> Path | str:
    """Rebuild all or part of a manifest's dataset. A shard that comes out differently is an error."""
    dataset = _build_as_asked(spec_from_manifest(manifest, options), options)
    if dataset.manifest.digest == manifest.digest:
        log.info("Every shard is identical to the manifest's.")
    else:  # a warning has named the shards whose bytes depend on the machine
        log.info("Every other shard is identical to the manifest's.")
    return dataset.address or dataset.root


def _build_as_asked(spec: BuildSpec, options: Options) -> Dataset:
    destination = find_destination(options.get("out") or spec.suite.out, options)
    return build_dataset(spec, destination, Execution.from_options(options))


def find_destination(out: str, options: Options) -> Destination:
    """Return the destination that --out names."""
    if is_url(out):
        from build_c.builders.remote_destination import Remote

        return Remote(out, options)
    if "public" in options or "accept_imagenet_terms" in options:
        raise UsageError("--public and --accept-imagenet-terms are for an --out like hf://datasets/ORG/NAME.")
    root = Path(out).expanduser().absolute()
    return HashOnly(root) if options.get("manifest_only") else Folder(root)


def build_dataset(spec: BuildSpec, destination: Destination, execution: Execution) -> Dataset:
    """Make the shards that the destination lacks, and then publish the manifest."""
    with destination.opened() as work:
        earlier, checkpoints = destination.dataset(), destination.checkpoints()
        with open_job(
            spec, execution, out=destination.name, work=work, checkpoints=checkpoints, earlier=earlier
        ) as job:
            plan = job.plan
            destination.check(plan)
            known = [shard for block in plan.blocks for shard in plan.known_shards(block, plan.variants)]
            kept = destination.whole_shards(known, plan.layout)
            missing = plan.missing(kept)
            needed = {variant for variants in missing.values() for variant in variants}
            variants = [variant for variant in plan.variants if variant in needed]
            job.start(missing, variants, shared_folder=destination.needs_shared_folder)
            if missing:
                _make_shards(job, missing, len(kept), destination)
            else:
                log.info(f"Nothing to build: all {len(kept):,} shards are done.")
            manifest = job.manifest()
        return destination.publish(manifest, plan.variants)


def _make_shards(job: BuildJob, missing: VariantsByBlock, kept: int, destination: Destination) -> None:
    plan, stores = job.plan, destination.stores_shards
    warn_of_small_images(plan)
    paths = [plan.layout.shard_path(variant, block) for block, variants in missing.items() for variant in variants]
    size = plan.estimate_size(missing) if stores else 0
    destination.begin(paths, plan.layout, size)
    if kept:
        log.info(f"Kept {kept:,} of {kept + len(paths):,} shards from an earlier run.")
    images = sum(map(plan.block_images, plan.blocks))
    room = f"about {format_size(size)}" if stores else "storing none"
    workers = "1 worker" if job.workers.count == 1 else f"{job.workers.count} workers"
    variants = f", {len(plan.variants)} variants" if len(plan.variants) > 1 else ""
    log.info(f"Building {len(paths):,} shards ({images:,} images{variants}), {room}, with {workers}.")
    tasks = job.tasks(missing, destination.receiver() if stores else None)
    most = job.workers.count + 1 if destination.holds_workers_back else None
    job.run("Building" if stores else "Hashing", tasks, destination.collect, most)
