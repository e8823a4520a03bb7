"""From the options of `evaluate` and `batches` to their images: stored, computed from a manifest, or from a suite."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from build_c import checks
from build_c.api.finding import find_manifest
from build_c.errors import UsageError, unknown_name
from build_c.evaluation.job import Images
from build_c.evaluation.protocols.catalogue import find_protocol
from build_c.evaluation.protocols.protocol import Protocol
from build_c.manifests.dataset import WORK_FOLDER, open_dataset
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.readers.stored import StoredFeed
from build_c.recipes.variant_choice import choose_among
from build_c.scores.records.origin import Origin
from build_c.suites.catalogue import SUITES, find_suite, locating_options
from build_c.variants import CLEAN

if TYPE_CHECKING:  # these load Numba, which stored images do without
    from build_c.builders.planning.spec import BuildSpec
    from build_c.readers.computed_feed import ComputedFeed

Options = dict[str, Any]

_FOR_ANY_IMAGES = ("protocol", "rounds", "suite", "corruptions", "severities", "workers")
_FOR_A_BUILD_ONLY = ("manifest_only", "title", "license", "author", "description")


def given_options(options: Mapping[str, Any], own: Collection[str]) -> tuple[Options, Options]:
    """Those of the caller's `own` that were given, and those that choose the images. An unknown one is refused."""
    of_builds = {option for suite in SUITES.values() for option in suite.options} - {"out"}
    known = dict.fromkeys((*own, *_FOR_ANY_IMAGES, "revision", *sorted(of_builds)))
    given = {key: value for key, value in options.items() if value is not None and value is not False}
    for key in given:
        if key not in known:
            raise unknown_name("option", key, (each for each in known if each not in _FOR_A_BUILD_ONLY))
    return {key: given.pop(key) for key in own if key in given}, given


@dataclass(frozen=True)
class ImageRequest:
    """Either `dataset` or `suite` is named. `options` are those of a build."""

    dataset: str | None
    suite: str | None
    protocol: Protocol
    options: Options

    @classmethod
    def checked(cls, dataset: checks.AnyPath | None, options: Options) -> Self:
        options = dict(options)
        suite, protocol = options.pop("suite", None), find_protocol(options.pop("protocol", None))
        if (dataset is None) == (suite is None):
            raise UsageError("Give either a dataset (a folder, or a manifest with --source) or --suite NAME.")
        protocol = protocol.chosen(options.get("corruptions"), options.get("severities"), options.pop("rounds", None))
        return cls(None if dataset is None else checks.path_text("The dataset", dataset), suite, protocol, options)

    def opened(self, work: Path) -> AbstractContextManager[Images]:
        """`work` is a folder that lasts from run to run."""
        if self.dataset is None:
            return self._of_suite(str(self.suite), work)
        if _is_to_compute(self.dataset, self.options):
            return self._of_manifest(self.dataset, work)
        return self._stored(self.dataset)

    @contextmanager
    def _stored(self, folder: str) -> Iterator[Images]:
        options = self.options
        self._refuse_others(
            (), f"is for images that are computed; those of {folder} are stored, so give it to their build or pack"
        )
        dataset = open_dataset(folder)
        origin, listed = Origin.of(dataset, model=""), dataset.manifest.variants
        recipe = origin.recipe_for(listed)
        offered = choose_among(recipe, dataset.variants, options.get("corruptions"), options.get("severities"))
        feed = StoredFeed(dataset, checks.count("--workers", options.get("workers")))
        yield Images(feed, self.protocol.variants(recipe, offered), listed, origin)

    @contextmanager
    def _of_manifest(self, address: str, work: Path) -> Iterator[Images]:
        from build_c.builders.planning.options import specify_again

        taken = *locating_options(), "revision", "scheduler"
        self._refuse_others(taken, "is decided by the manifest; use --suite to choose it")
        manifest, path = find_manifest(address, self.options.get("revision")), Path(address).expanduser().resolve()
        name = path.parent.name if path.name == MANIFEST_NAME else path.name.partition("@")[0].removesuffix(".json")
        spec = specify_again(manifest, self.options)
        chosen = self.protocol.variants(spec.suite.recipe, spec.variants)
        with self._computed(name, spec, work) as feed:
            yield Images(feed, chosen, manifest.variants, Origin.of_manifest(manifest, name, model=""))

    @contextmanager
    def _of_suite(self, name: str, work: Path) -> Iterator[Images]:
        from build_c.builders.execution.receipts import ReceiptFolder
        from build_c.builders.planning.options import specify

        suite, receipts = find_suite(name), ReceiptFolder(work)
        if misplaced := [key for key in (*_FOR_A_BUILD_ONLY, "revision") if key in self.options]:
            raise UsageError(f"{checks.flag(misplaced[0])} has no use with --suite, which writes no dataset.")
        spec = specify(suite.name, {"format": suite.computed_format, **self.options})
        remembers_source = not receipts.is_empty()
        if remembers_source and (begun := receipts.unfinished()):
            before, now = (f"{each.suite} under the recipe {each.recipe}" for each in (begun.settings, spec.settings))
            if before != now:
                raise UsageError(f"{work.parent} was begun with {before}; choose another --out.")
        shown = {CLEAN, *self.protocol.variants(spec.suite.recipe, spec.variants)}
        spec = replace(spec, variants=tuple(variant for variant in spec.variants if variant in shown))
        with self._computed(spec.suite.out, spec, work) as feed:
            facts, is_part = feed.facts, bool(spec.settings.limit or spec.subset)
            origin = Origin.unfinished(spec.settings, facts.name, model="", partial=is_part, plan=facts.identity)
            held = [variant for variant in facts.variants if variant in shown]  # a release may lack some
            chosen = self.protocol.variants(spec.suite.recipe, held)
            yield Images(feed, chosen, facts.variants, origin, remembers_source)

    def _computed(self, name: str, spec: "BuildSpec", work: Path) -> AbstractContextManager["ComputedFeed"]:
        from build_c.builders.planning.spec import Execution
        from build_c.readers.computed_feed import computed_feed

        execution = Execution.checked(self.options.get("workers"), self.options.get("scheduler"))
        return computed_feed(name, spec, execution, work, revisits=self.protocol.adapts)

    def _refuse_others(self, taken: Collection[str], why: str) -> None:
        if others := sorted(self.options.keys() - {*_FOR_ANY_IMAGES, *taken}):
            raise UsageError(f"{checks.flag(others[0])} {why}.")


def _is_to_compute(address: str, options: Mapping[str, Any]) -> bool:
    path = Path(address).expanduser()
    if "source" in options:
        return True
    if path.is_file():  # a manifest, with or without its dataset around it
        has_shards = path.name == MANIFEST_NAME and any((path.parent / each).exists() for each in ("data", WORK_FOLDER))
        return not has_shards
    if path.exists():
        return open_dataset(path).is_manifest_only
    if not os.environ.get("BUILD_C_SOURCE"):
        raise UsageError(f"There is no folder {path}. A repository is pulled first, or computed with --source.")
    return True
