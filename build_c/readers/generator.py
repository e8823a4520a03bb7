"""`generate`: the samples of `load`, each computed in the process that asks for it."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from build_c.builders.plan import Plan
from build_c.builders.renderer import Render, Renderer
from build_c.builders.spec import make_spec
from build_c.builders.warm_up import warm_up
from build_c.console import warn
from build_c.errors import some_of
from build_c.manifests.layouts import StoredSample
from build_c.options import Options, given
from build_c.readers.samples import Samples, Segment, corruption_names, named_variants, own_positions
from build_c.sources.samples import Sample
from build_c.suites import find_suite
from build_c.variants import CLEAN, Variant


class _ScratchFolder:
    """A temporary folder for the plan. It is deleted with its last user, but only in the process that made it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="build-c-"))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


@dataclass
class _ComputedStore:
    """A `SampleStore` whose samples have exactly the members that their shards would hold."""

    variant: Variant
    renderer: Renderer
    samples: Sequence[Sample]
    scratch: _ScratchFolder  # the samples may lie in it

    @property
    def keys(self) -> list[str]:
        return [sample.key for sample in self.samples]

    def read(self, position: int) -> StoredSample:
        sample = self.samples[position]
        rendered = next(self._render(sample, self.renderer.read(sample)))
        return StoredSample(sample.key, rendered.members | sample.unchanged_members())

    @cached_property
    def _render(self) -> Render:
        return self.renderer.for_variants([self.variant])

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_render"}


def generate(options: Options) -> Samples:
    """Plan the build that the options of `build_c.generate` describe, and return its samples."""
    own_positions(0, options)  # a wrong call should not wait for the source
    find_suite(options["suite"]).kind.require_variants()
    names = corruption_names(options)
    only_clean = names == [CLEAN.corruption]
    build_options = given(options, "suite", "corruption", "severity", "transform", "extras", "rank", "world_size")
    if not only_clean:
        build_options |= given({"corruptions": names, "severities": options.get("severity") or None})
    spec, scratch = make_spec(options["suite"], build_options, only_clean=only_clean), _ScratchFolder()
    plan = Plan(spec.uncompressed(), scratch.path)  # the same pixels, sooner
    samples = _readable_samples(plan) if spec.skip_bad else plan.samples
    variants = named_variants(plan.spec.suite.recipe, plan.variants, options)
    warm_up(plan.renderer, variants)  # before any worker of a DataLoader needs the kernels
    positions = own_positions(len(samples), options)
    own = samples[positions.start : positions.stop]
    segments = [Segment(each, _ComputedStore(each, plan.renderer, own, scratch), range(len(own))) for each in variants]
    return Samples(plan.settings, plan.listing.classes, segments, options)


def _readable_samples(plan: Plan) -> list[Sample]:
    skipped = {sample.key for sample in plan.samples if not plan.renderer.is_readable(sample)}
    if skipped:
        warn(f"Leaving out {len(skipped):,} unreadable image(s): {some_of(sorted(skipped))}.")
    return [sample for sample in plan.samples if sample.key not in skipped]
