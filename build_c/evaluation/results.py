"""Writing the results file and the predictions beside it, without ever mixing two runs."""

import hashlib
import itertools
import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from build_c import checks
from build_c.checkpoint import Checkpoints, check_fingerprint
from build_c.console import log, warn
from build_c.errors import BuildCError, UsageError
from build_c.evaluation.data import EvalData
from build_c.evaluation.tasks.task import FailedCheck, Task
from build_c.files import locked
from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import compute_metrics
from build_c.scores.predictions import FileSummary, Fingerprint, PredictionStore, StoredPredictions
from build_c.scores.results import Results, RowKey, Step, variant_of, write_results
from build_c.scores.results_reader import read_results
from build_c.scores.tasks import ATTACKS, BATCH, CALIBRATION_COLUMNS, SCHEMAS
from build_c.variants import CLEAN, Variant

_GOOD_SCORE = 2 / 3


class OutputFiles(NamedTuple):
    """The files of an evaluation. `earlier` is what the results file held at the start."""

    path: Path
    predictions: PredictionStore
    earlier: Results | None

    @property
    def work(self) -> Path:
        """The folder where computed images keep their hashes."""
        return self.predictions.folder / ".computed"

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.predictions.folder / ".checkpoints")

    @property
    def references(self) -> Checkpoints:
        """The reference batches, which a rerun repeats."""
        return Checkpoints(self.predictions.folder / ".references")

    def has_predictions(self) -> bool:
        return any(self.predictions.folder.glob("[!.]*")) or bool(self.checkpoints.names())


@contextmanager
def lock_results(out: Path) -> Iterator[OutputFiles]:
    """Lock the results file. A run that stops before it saves a prediction leaves no file."""
    if out.is_dir():
        raise UsageError(f"{out} is a folder. Give --out a file, such as results.csv.")
    stem = out.name.removesuffix(".csv")  # `a` and `a.csv` have the same predictions folder
    with locked(out.with_name(f".{stem}.csv.lock"), out):
        output = OutputFiles(out, PredictionStore.beside(out), _read_earlier(out))
        folder = output.predictions.folder
        if folder.exists() and not out.exists():
            other = out.with_name(f"{stem}.csv" if out.name == stem else stem)
            if other.is_file():
                raise UsageError(f"{folder} belongs to {other}; resume that, or choose another --out.")
            _start_afresh(output)
        folder.mkdir(exist_ok=True)
        try:
            yield output
        finally:
            if not out.exists() and not output.has_predictions():
                shutil.rmtree(folder, ignore_errors=True)


def _read_earlier(out: Path) -> Results | None:
    if not out.exists() or not out.stat().st_size:
        return None
    try:
        return read_results(out)
    except UsageError as error:
        raise UsageError(f"{out} exists and cannot be resumed, so choose another --out: {error.message}") from None


def _start_afresh(output: OutputFiles) -> None:
    """Deleting the results file asks for a fresh run. Keep its predictions, since it may only have been renamed."""
    folder = output.predictions.folder
    if not output.has_predictions():
        shutil.rmtree(folder)
        return
    new_names = (Path(f"{folder}.old{number}") for number in itertools.count(1))
    renamed = folder.rename(next(path for path in new_names if not path.exists()))
    log.info(f"{output.path} is gone, so its old predictions are moved to {renamed}.")


class ResultsWriter:
    """Collects the finished variants or steps of a run. Everything that it reads must have the run's fingerprint.

    Attributes:
        values: The metrics' values of each finished variant or step.
        samples: The number of samples in a variant, or in a whole stream.
    """

    def __init__(self, output: OutputFiles, data: EvalData, task: Task) -> None:
        self.output = output
        self.values: dict[RowKey, dict[str, float]] = {}
        self._data, self._task = data, task
        self.samples: int | None = None
        self._has_new_values = False
        self._is_blocked = False

        self._metadata = self._add_run_to(data.metadata)
        self._fingerprint = _fingerprint_of(self._metadata, task.model.fingerprint, task.fingerprint, data.variants)
        if output.earlier:
            self._check_earlier_metadata(output.earlier.metadata)
        output.checkpoints.begin(_in_words(self._fingerprint), output.path)

        self._warnings = list(data.info.warnings)  # the source's reader has printed these
        self.warn([*task.model.warnings, *task.warnings.values()])
        if task.settings.skip_checks:
            self.warn(["The run had `--skip-checks`, so no check on the model could stop it."])
        if output.earlier:
            self._warnings = list(dict.fromkeys([*self._warnings, *output.earlier.warnings]))

    def warn(self, messages: Iterable[str]) -> None:
        """Print each new warning, and store it with the results."""
        for message in messages:
            if message and message not in self._warnings:
                warn(message)
                self._warnings.append(message)

    @contextmanager
    def stopping_at_failed_checks(self) -> Iterator[None]:
        """If a check fails before there is any value, leave no file. If it fails later, mark the values."""
        try:
            yield
        except FailedCheck as failure:
            if not (self.values or self.output.earlier):
                self.output.checkpoints.clear()
                self.output.path.unlink(missing_ok=True)
            elif self._has_new_values:
                self._warnings.append(failure.message)
                self.save()
            raise

    def load(self, key: RowKey) -> StoredPredictions | None:
        """Return the stored predictions of a variant or step, or None if they are missing or damaged."""
        fingerprint = self.output.predictions.fingerprint(key)
        if fingerprint is None:
            return None
        check_fingerprint(_in_words(fingerprint), _in_words(self._fingerprint), self.output.path)
        return self.output.predictions.read(key, self._task.name)

    def keep(self, key: RowKey, stored: StoredPredictions) -> None:
        """Count an earlier run's predictions as finished."""
        self.values[key] = stored.summary.values or self._compute_metrics(key, stored.table)
        self.samples = self.samples or len(stored.table)

    def write(self, key: RowKey, rows: pa.Table, sequence_digest: str = "") -> None:
        """Store a finished variant or step. `rows` also has the columns `key`, `hash` and, in a step, `batch`."""
        if variant_of(key) == CLEAN or self._is_numbering_untested():
            self._task.check_numbering(rows)
        schema = SCHEMAS[self._task.name]
        for name, value in variant_of(key)._asdict().items():
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        if isinstance(key, Step):
            schema = schema.append(BATCH)
        outputs = self._task.metadata.get("outputs", "")
        empty = CALIBRATION_COLUMNS if outputs == "scores" else ()  # neither logits nor probabilities
        table = pa.table([pa.nulls(len(rows)) if name in empty else rows[name] for name in schema.names], schema=schema)
        summary = FileSummary(
            values=self._compute_metrics(key, table),
            outputs=outputs,
            pixels=hashlib.sha256(rows["hash"].to_numpy().astype("<u8")).hexdigest(),
            sequence_digest=sequence_digest,
        )
        self.create_file()
        self.output.predictions.write(key, table, self._fingerprint, summary)
        self.values[key], self._has_new_values = summary.values, True
        self.samples = self.samples or len(table)

    def create_file(self) -> None:
        """Call this before saving any prediction. A rerun takes predictions without a results file as abandoned."""
        if not self.output.path.exists():
            self.save()

    def save(self) -> None:
        """Write the results file, unless that would lose one of its rows, which is being evaluated again."""
        earlier = self.output.earlier
        if earlier and not earlier.values.keys() <= self.values.keys():
            return
        steps = sorted((key for key in self.values if isinstance(key, Step)), key=lambda step: step.index)
        values = {key: self.values[key] for key in (*steps, *self._data.all_variants, *ATTACKS) if key in self.values}
        try:
            write_results(self.output.path, Results(self._metadata, values, self.samples, self._warnings))
            self._is_blocked = False
        except PermissionError:  # on Windows, while Excel has it open; the predictions hold all that it would
            if not self.output.path.exists():
                raise
            if not self._is_blocked:
                log.info(f"{self.output.path} cannot be replaced. If it is open, close it before this run ends.")
            self._is_blocked = True

    def finish(self, sequence_digest: str = "") -> None:
        """Run the last checks, and write the results with their final digest. If nothing changed, leave the file."""
        self.warn(self._task.warnings.values())
        manifest, predictions = self._data.reader.manifest(), self.output.predictions
        final = self._add_run_to(RunMetadata.from_manifest(manifest, self._data.info.name))
        self._metadata = replace(final, sequence_digest=sequence_digest)
        predictions.note_digest(self._fingerprint.digest, final.digest)
        predictions.describe(manifest)
        if not self.output.checkpoints.names():
            self.output.checkpoints.clear()

        earlier = self.output.earlier
        is_unchanged = (
            earlier is not None
            and not self._has_new_values
            and (earlier.values.keys(), earlier.warnings) == (self.values.keys(), self._warnings)
            and all(  # someone may have edited the file
                math.isclose(value, self.values[key].get(name, value), abs_tol=1e-9)
                for key, values in earlier.values.items()
                for name, value in values.items()
            )
            and (earlier.metadata.digest, earlier.metadata.sequence_digest) == (final.digest, sequence_digest)
        )
        if not is_unchanged:
            self.save()
        if self._is_blocked:
            raise BuildCError(
                f"{self.output.path} cannot be replaced; is it open in Excel? All predictions are saved, so close it "
                "and run the same command again."
            )

    def _is_numbering_untested(self) -> bool:
        """Without clean images, test each variant until one scores well. After that, any swap is a true result."""
        if CLEAN in self._data.variants or self._metadata.stream:  # a stream is tested only at its start
            return False
        return all(next(iter(values.values()), 0) < _GOOD_SCORE for values in self.values.values())

    def _compute_metrics(self, key: RowKey, table: pa.Table) -> dict[str, float]:
        return compute_metrics(self._task.name, variant_of(key), table, self._metadata)

    def _add_run_to(self, dataset: RunMetadata) -> RunMetadata:
        """Complete a dataset's metadata with the model and the settings."""
        task, settings = self._task, self._task.settings
        inputs: dict[str, Any] = task.model.metadata | task.metadata
        metadata = replace(
            dataset,
            model=settings.name or task.model.name,
            precision=task.model.precision,
            classes=self._data.metadata.classes,
            per_class=self._data.metadata.per_class,
            **inputs,
        )
        if settings.protocol:
            return replace(
                metadata, protocol=settings.protocol.name, rounds=settings.rounds, batch_size=task.batch_size
            )
        return metadata

    def _check_earlier_metadata(self, earlier: RunMetadata) -> None:
        """Compare as much of the fingerprint as a results file has."""
        if self.output.predictions.belongs_to(self._metadata.digest, earlier.digest):  # computed, and finished since
            earlier = replace(earlier, digest=self._metadata.digest)
        now = self._metadata
        check_fingerprint(_in_words(_fingerprint_of(earlier)), _in_words(_fingerprint_of(now)), self.output.path)
        inputs = {checks.flag(name): name for name in ("normalize", "input_size", "mode") if getattr(earlier, name)}
        old, new = ({flag: getattr(run, name) or "unknown" for flag, name in inputs.items()} for run in (earlier, now))
        check_fingerprint(old, new, self.output.path)


def _fingerprint_of(
    run: RunMetadata, weights: str = "", task_settings: str = "", variants: Sequence[Variant] = ()
) -> Fingerprint:
    """Without a protocol the variants are not part of it, so that a rerun may add more."""
    sequence = f"{run.protocol}, {run.rounds} round(s), batches of {run.batch_size}" if run.protocol else ""
    if sequence and variants:
        sequence += f" and steps #{hashlib.sha256(' '.join(map(str, variants)).encode()).hexdigest()[:12]}"
    return Fingerprint(
        run.model, weights, run.digest, run.classes, run.precision, run.per_class, task_settings, sequence
    )


def _in_words(fingerprint: Fingerprint) -> dict[str, str]:
    """Name each part of a fingerprint as an error message should."""
    return {
        "the dataset": fingerprint.digest[:32],
        "the model": fingerprint.model,
        "the weights": fingerprint.weights or "none",
        "--classes": fingerprint.classes,
        "--per-class": str(fingerprint.per_class or "none"),
        "--precision": fingerprint.precision or "float32",
        "--protocol": fingerprint.sequence or "none",
        "--metric, --ignore-label, --mask-values and --prompts": fingerprint.task_settings or "none",
    }
