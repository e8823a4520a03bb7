"""Writing an evaluation's results and predictions, and refusing to continue another evaluation's."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from build_c.errors import UsageError
from build_c.evaluation.job import Job
from build_c.scores.records.origin import Origin
from build_c.scores.records.predictions import Stamp
from build_c.scores.records.results import Results, Row, variant_of
from build_c.scores.records.results_file import write_results
from build_c.variants import CLEAN


class Recorder:
    """`rows` are all that the results may have, in order. `sequence` is what a protocol's results say of it."""

    def __init__(self, job: Job, rows: Sequence[Row], sequence: Origin | None = None, steps: str = "") -> None:
        self._job, self._rows, self._sequence = job, rows, sequence or Origin()
        self.results = Results(self._origin(finished=False), doubts=job.doubts)
        self._is_unsaved = self._has_written = False
        asked = _stamp_of(self.results.origin)
        self.stamp = replace(
            asked,
            weights=job.evaluator.model.weights,
            evaluator=job.evaluator.asked_as,
            sequence=f"{asked.sequence} {steps}".strip(),
        )
        if job.listed:
            before = _stamp_of(job.listed.origin)
            if job.store.belongs_to(asked.digest, before.digest):
                before = replace(before, digest=asked.digest)
            self._refuse_difference(before, asked)

    def refuse_other(self, stamp: Stamp) -> None:
        self._refuse_difference(stamp, self.stamp)

    def stored(self, row: Row) -> tuple[pa.Table, Stamp] | None:
        """An earlier run's predictions, unless they are missing or damaged."""
        if stamp := self._job.store.stamp(row):
            self.refuse_other(stamp)
        return self._job.store.read(row, self._job.metric.schema)

    def table(self, row: Row, records: pa.Table) -> pa.Table:
        """The metric's columns, from records that have all but the variant's."""
        names = {name: pa.repeat(value, len(records)) for name, value in variant_of(row)._asdict().items()}
        schema = self._job.metric.schema
        return pa.table([names[name] if name in names else records[name] for name in schema.names], schema=schema)

    def enter(self, row: Row, table: pa.Table, figures: dict[str, float]) -> dict[str, float]:
        """Give the results a finished row. Its `figures` are worked out unless they are known."""
        if not figures:
            measures = self._job.metric.measure(variant_of(row), table, self.results.origin)
            figures = {name: float(values.mean()) for name, values in measures.items()}
        self.results.put(row, {name: np.array([value]) for name, value in figures.items()})
        self.results.samples = len(table)
        return figures

    def write(self, row: Row, table: pa.Table, members: pa.ChunkedArray) -> None:
        """`members` has the hash of each sample's bytes, which is null where an earlier release made the prediction."""
        if not self._job.spec.out.exists():  # predictions without a results file count as abandoned
            self.save()
        outputs = self._job.evaluator.recorded.get("outputs", "")
        pixels = "" if members.null_count else hashlib.sha256(members.to_numpy().astype("<u8")).hexdigest()
        stamp = replace(self.stamp, figures=self.enter(row, table, {}), outputs=outputs, pixels=pixels)
        self._job.store.write(row, table, stamp)
        self._is_unsaved = self._has_written = True

    def save(self) -> None:
        """Unless that would lose a row that the file has."""
        listed, held = self._job.listed, self.results.rows
        is_due = self._is_unsaved or not self._job.spec.out.exists()
        if is_due and (not listed or listed.rows.keys() <= held.keys()):
            ordered = Results(self.results.origin, samples=self.results.samples, doubts=self._job.doubts)
            for row in self._rows:
                if row in held:
                    ordered.put(row, held[row])
            write_results(self._job.spec.out, ordered)
            self._is_unsaved = False

    def finish(self, sequence_digest: str = "") -> None:
        job, listed = self._job, self._job.listed
        job.doubt(self._doubts())
        origin = self.results.origin = replace(self._origin(finished=True), sequence_digest=sequence_digest)
        job.store.note_digest(self.stamp.digest, origin.digest)
        job.store.describe(job.images.feed.manifest())
        is_as_listed = (
            listed
            and (listed.rows.keys(), listed.doubts) == (self.results.rows.keys(), job.doubts)
            and (listed.origin.digest, listed.origin.sequence_digest) == (origin.digest, sequence_digest)
        )
        self._is_unsaved = self._has_written or not is_as_listed
        self.save()

    def _doubts(self) -> list[str]:
        """Protocols and released files may show no clean images. Then the model's best and worst rows stand in."""
        job, rows = self._job, self.results.rows
        ranked = sorted(rows, key=lambda row: float(np.mean(rows[row].get(job.metric.shown.measure, 0))))
        for row in [row for row in rows if variant_of(row) == CLEAN][:1] or [ranked[-1], ranked[0]]:
            stored = job.store.read(row, job.metric.schema)
            if (doubts := job.evaluator.doubts(stored[0] if stored else None)) != job.evaluator.doubts(None):
                break
        return doubts

    def _origin(self, *, finished: bool) -> Origin:
        job, feed, sequence = self._job, self._job.images.feed, self._sequence
        origin = Origin.of_manifest(feed.manifest(), feed.facts.name, "") if finished else job.images.origin
        origin = replace(origin, model=job.spec.name, classes=job.classes, per_class=job.spec.per_class or 0)
        origin = replace(origin, protocol=sequence.protocol, rounds=sequence.rounds, batch_size=sequence.batch_size)
        return replace(origin, **job.evaluator.recorded)  # type: ignore[arg-type]

    def _refuse_difference(self, before: Stamp, now: Stamp) -> None:
        for differs, what in (
            (before.digest != now.digest, f"another dataset ({before.digest[:19]}…)"),
            (before.classes != now.classes, f"other --classes ({before.classes})"),
            (before.per_class != now.per_class, f"another --per-class ({before.per_class or 'none'})"),
            (before.model != now.model, f"another model ({before.model})"),
            (before.precision != now.precision, f"another --precision ({before.precision or 'float32'})"),
            (before.sequence != now.sequence, f"another sequence ({before.sequence or 'no --protocol'})"),
            (before.evaluator != now.evaluator, "another --metric, --ignore-label, --mask-values or --prompts"),
            (before.weights != now.weights, f"other weights of {now.model}"),
        ):
            if differs:
                raise UsageError(f"{self._job.spec.out} was begun with {what}; choose another --out.")


def _stamp_of(origin: Origin) -> Stamp:
    """As much of it as a results file tells."""
    sequence = f"{origin.protocol}, {origin.rounds} round(s), batches of {origin.batch_size}" if origin.protocol else ""
    return Stamp(
        origin.model,
        "",
        origin.digest,
        origin.classes,
        precision=origin.precision,
        per_class=origin.per_class,
        sequence=sequence,
    )
