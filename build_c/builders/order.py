"""A build's checked options."""

from dataclasses import dataclass
from pathlib import Path

from build_c.builders.sources.listing import SourceRequest
from build_c.builders.suites import Suite
from build_c.corruptions.variants import Variant
from build_c.errors import UsageError
from build_c.manifests.manifest import Manifest, Settings


@dataclass(frozen=True)
class Order:
    """The shard size and subset in `settings` are settled only once the source has been listed."""

    suite: Suite
    source: SourceRequest
    out: Path
    settings: Settings
    variants: tuple[Variant, ...]
    shard_size: int | None = None
    subset: Path | None = None
    reproduces: Manifest | None = None
    workers: int | None = None
    scheduler: str | None = None
    skip_bad: bool = False
    noise_matrix: Path | None = None

    def __post_init__(self) -> None:
        counts = {"--limit": self.settings.limit, "--shard-size": self.shard_size, "--workers": self.workers}
        for option, count in counts.items():
            if count is not None and (type(count) is not int or not 1 <= count < 2**63):
                raise UsageError(f"{option} must be a whole number of at least 1; got {count!r}.")
        if self.workers and self.scheduler:
            raise UsageError("--workers is for local builds; with --scheduler the cluster's workers are used.")
