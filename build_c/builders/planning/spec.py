"""A build's checked options: what is built, and apart from that, how it is run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from build_c import checks
from build_c.errors import UsageError
from build_c.manifests.manifest import Manifest, Settings
from build_c.sources.listing import SourceRequest
from build_c.suites.suite import Suite
from build_c.variants import Variant


@dataclass(frozen=True)
class BuildSpec:
    """What is built. `suite` has the recipe and the preparation that were asked for.

    `settings` is complete only once the source is listed: that decides the shard size, unless `shard_size` does,
    and the keys that `subset` names. `outside_paths` names the outside files, by option. `about` holds the fields
    of the card that the user gave. A spec that `reproduces` a manifest must come out as that manifest says.
    """

    suite: Suite
    source: SourceRequest
    settings: Settings
    variants: tuple[Variant, ...]
    shard_size: int | None = None
    any_format: bool = False  # an earlier build's format will do
    subset: Path | None = None
    skip_bad: bool = False
    outside_paths: Mapping[str, Path] = field(default_factory=dict)
    about: Mapping[str, Any] = field(default_factory=dict)
    reproduces: Manifest | None = None

    @property
    def data_version(self) -> int:
        return self.suite.recipe.data_version if self.suite.recipe else 1


@dataclass(frozen=True)
class Execution:
    """Where the tasks run. This has no say in any byte."""

    workers: int | None = None
    scheduler: str | None = None

    @classmethod
    def checked(cls, workers: object = None, scheduler: object = None) -> "Execution":
        if workers is not None and scheduler is not None:
            raise UsageError("--workers is for local builds; with --scheduler the cluster's workers are used.")
        return cls(
            checks.count("--workers", workers), None if scheduler is None else checks.text("--scheduler", scheduler)
        )
