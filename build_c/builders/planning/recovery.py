"""Making a damaged manifest again. SHA256SUMS says whether the build in hand is the one that it described."""

import re
from dataclasses import replace
from pathlib import Path

from build_c.builders.execution.computation import computing
from build_c.builders.planning.draft import EarlierWork, ManifestDraft
from build_c.builders.planning.spec import BuildSpec, Execution
from build_c.builders.storage.sinks import Sink
from build_c.console import log
from build_c.errors import BuildCError
from build_c.files import write_whole
from build_c.manifests.dataset import CHECKSUMS_NAME, WORK_FOLDER, Dataset
from build_c.manifests.manifest import MANIFEST_NAME, DamagedManifest
from build_c.variants import Variant

_LINE = re.compile(r"^([0-9a-f]{64})  (data/([^/]+)/([0-9]+)/[0-9]+\.tar)$", re.MULTILINE)


def recover_manifest(root: Path, spec: BuildSpec, execution: Execution, damage: DamagedManifest) -> Dataset:
    """No shard is touched: a wrong command must not overwrite a dataset whose settings can no longer be read."""
    checksums = root / CHECKSUMS_NAME
    lines = _LINE.findall(checksums.read_text(errors="replace")) if checksums.is_file() else []
    if not lines:
        raise BuildCError(f"{damage} No {CHECKSUMS_NAME} says what it listed, so build again with another --out.")
    held = tuple(dict.fromkeys(Variant(name, int(severity)) for _, _, name, severity in lines))
    log.info(f"{damage} Working it out again from the source.")
    manifest = spec.reproduces
    if manifest is None:
        work = root / WORK_FOLDER
        draft = ManifestDraft(replace(spec, variants=held), EarlierWork(root), work / "scratch")
        draft.check_archives()
        with computing(draft, draft.unknown(), execution, work) as computation:
            draft.enter(computation.workers.run("Hashing", computation.tasks(draft.unknown(), Sink, None), work))
        manifest = draft.manifest(computation.deviations)
    dataset = Dataset(root, manifest, tuple(variant for variant in manifest.variants if variant in held))
    if {(shard.sha256, shard.path) for shard in dataset.shards} != {line[:2] for line in lines}:
        raise BuildCError(
            f"{damage} This command does not give the shards in {CHECKSUMS_NAME}, so nothing was changed; "
            "run the command that built them (the card has it), or choose another --out."
        )
    write_whole(root / f"{MANIFEST_NAME}.damaged", (root / MANIFEST_NAME).read_bytes())
    dataset.write_manifest()
    log.info(f"Restored {MANIFEST_NAME}; the damaged one is kept as {MANIFEST_NAME}.damaged.")
    return dataset
