"""What every kind of release shares: its clean images from `--clean`, and the files that are no part of it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from build_c.console import log, warn
from build_c.errors import UsageError, some_of
from build_c.sources.listing import Listing, Sample, SourceRequest
from build_c.sources.reader import read_source
from build_c.sources.rules import SourceRules


@dataclass(frozen=True)
class Originals:
    listing: Listing

    @classmethod
    def of(cls, rules: SourceRules, request: SourceRequest, scratch: Path) -> "Originals | None":
        if request.clean is None:
            if request.labels:
                raise UsageError("--labels is for the images of --clean; a release has its own labels.")
            return None
        return cls(read_source(rules, SourceRequest("--clean", request.clean, request.split, request.labels), scratch))

    def matched(self, samples: list[Sample]) -> list[Sample]:
        """The release's samples, each now at its original image."""
        by_key = {sample.key: sample for sample in self.listing.samples}
        by_name = {key.rpartition("/")[2]: key for key in by_key}
        absent = [sample.key for sample in samples if sample.key not in by_key]
        relabelled = [f"{key} is {by_name[name]}" for key in absent if (name := key.rpartition("/")[2]) in by_name]
        relabelled += [
            f"{sample.key} is class {other.label}, not {sample.label}"
            for sample in samples
            if (other := by_key.get(sample.key)) and other.label != sample.label
        ]
        if relabelled:
            raise UsageError(
                f"--clean gives {len(relabelled):,} image(s) another label than the release: {some_of(relabelled, 3)}. "
                "It must be the original set, in its original order."
            )
        if absent:
            raise UsageError(f"--clean lacks {len(absent):,} of the release's images: {some_of(absent, 3)}.")
        if unused := sorted(by_key.keys() - {sample.key for sample in samples}):
            log.info(f"Passing over {len(unused):,} image(s) of --clean that this copy lacks: {some_of(unused, 3)}.")
        return [sample.with_image(by_key[sample.key].location) for sample in samples]

    def has_most_of(self, samples: list[Sample]) -> bool:
        keys = {sample.key for sample in self.listing.samples}
        return 2 * sum(sample.key in keys for sample in samples) > len(samples)

    def standing_in(self, samples: list[Sample]) -> list[Sample] | None:
        """The release's samples, each now at another image of its class; None if there are too few of those."""
        by_class = defaultdict[int | None, list[Sample]](list)
        for original in sorted(self.listing.samples, key=lambda sample: sample.key, reverse=True):
            by_class[original.label].append(original)
        if any(count > len(by_class[label]) for label, count in Counter(each.label for each in samples).items()):
            warn(
                "The images of --clean do not pair with the release's, and are too few in some class to "
                "stand in for them. They only number the classes, so there will be no clean figure."
            )
            return None
        log.info(
            f"The images of --clean do not pair with the release's. {len(samples):,} of its "
            f"{len(self.listing.samples):,} stand in as the clean ones, each under the key of an image of its class."
        )
        return [sample.with_image(by_class[sample.label].pop().location) for sample in samples]


@dataclass
class PassedOver:
    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, name: str) -> None:
        self.count += 1
        if len(self.first) < 3:
            self.first.append(name)

    def report(self) -> None:
        if self.count:
            more = ", …" if self.count > len(self.first) else ""
            log.info(
                f"Passing over {self.count:,} file(s) that are no part of this release: {', '.join(self.first)}{more}"
            )
