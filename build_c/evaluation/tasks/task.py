"""The interface of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError
from build_c.evaluation.models.model import Model, report_errors
from build_c.evaluation.settings import EvalSettings
from build_c.evaluation.tasks.outputs import is_complex
from build_c.evaluation.tasks.rounding import TOLERANCES, device_tolerance, half_precision_of
from build_c.manifests.layouts import StoredSample
from build_c.readers.reader import DatasetInfo
from build_c.scores.tasks import SAMPLE_COLUMNS, SCHEMAS
from build_c.variants import Variant

Frames = NDArray[np.uint8]  # N×frames×H×W×C; a still image has one frame
Pending = Callable[[], Any]  # waits for the device, and returns the outputs of a batch


class FailedCheck(UsageError):
    """A check has shown that the score would be wrong."""


class Task(ABC):
    """Runs a model on batches, checks its outputs, and turns each sample's target and output into a row.

    A task keeps no files. The columns of its rows, and the metrics that read them, are declared in `scores`.

    Attributes:
        name: The name that suites and metrics use for the task.
        default_batch_size: The number of images in a batch, unless the user or a protocol decides.
        options: The options of `eval` that apply to this task, of those that apply only to some.
        metadata: Fields of the results' metadata that the task decides.
        fingerprint: Text that changes with any setting that changes the rows.
        warnings: Sentences to print and store with the results, by their subject.
    """

    name: ClassVar[str]
    default_batch_size: ClassVar[int] = 64
    options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: Model, info: DatasetInfo, settings: EvalSettings) -> None:
        self.model = model
        self.info = info
        self.settings = settings
        self.batch_size = settings.batch_size or self.default_batch_size
        self.schema = pa.schema(column for column in SCHEMAS[self.name] if column.name not in SAMPLE_COLUMNS)
        self.metadata: dict[str, Any] = {}
        self.fingerprint = ""
        self.warnings: dict[str, str] = {}

    @staticmethod
    @abstractmethod
    def missing_targets(info: DatasetInfo) -> str | None:
        """Return what the dataset lacks for this task, to follow the words "has no". Return None if it has all."""

    def inspect_targets(self, samples: Iterable[StoredSample]) -> None:  # noqa: B027
        """Read as many samples as it takes to know what their targets mean. This comes before any prediction."""

    @abstractmethod
    def predict(self, images: Frames) -> Pending:
        """Start the model on a batch. Copy its outputs, because a model may reuse its buffers."""

    def predict_attacked(self, images: Frames, keys: Sequence[str], attack: Variant) -> Pending:
        """Attack the images, then predict. Only a task with "attacks" among its `options` needs this."""
        raise NotImplementedError

    @abstractmethod
    def rows(self, samples: Sequence[StoredSample], outputs: Any) -> pa.Table:
        """Return a row of `schema` for each sample."""

    @abstractmethod
    def matches(self, earlier: pa.Table, samples: Sequence[StoredSample], outputs: Any) -> bool:
        """Return whether these outputs give the `earlier` rows, apart from the rounding of another batch or device."""

    def raw_outputs(self, outputs: Any) -> NDArray[Any]:
        """Return a row of the model's own numbers for each image. They show even a small change to it."""
        return np.asarray(outputs).reshape(len(outputs), -1)

    def half_precision(self, outputs: Any) -> str:
        """Return "float16" or "bfloat16" if the model says or its outputs show that it computes so, and else ""."""
        return self.model.precision or half_precision_of(self.raw_outputs(outputs))

    def tolerance(self, raw: NDArray[Any]) -> float:
        """Return the `distance` between these raw outputs that rounding can explain."""
        return max(TOLERANCES[self.model.precision or half_precision_of(raw)], device_tolerance())

    def numbering_problem(self, rows: pa.Table) -> str | None:
        """Return a message if these rows show that the model numbers its classes differently from the dataset."""
        return None

    def check_numbering(self, rows: pa.Table) -> None:
        if problem := self.numbering_problem(rows):
            self.fail_check("numbering", problem)

    def fail_check(self, subject: str, message: str) -> None:
        """Stop the run. With `--skip-checks`, keep the message as a warning instead."""
        if not self.settings.skip_checks:
            raise FailedCheck(f"{message} To go on regardless, give --skip-checks.")
        self.warnings[subject] = message

    def _only_array(self, found: list[Any]) -> Any:
        if len(found) > 1:
            problem = f"{self.model.name} returns {len(found)} arrays that could be its scores."
            self.fail_check("several arrays", f"{problem} Return only the right one. Else the first counts.")
        if is_complex(found[0]):
            raise BuildCError(f"{self.model.name} returned complex numbers as its class scores.")
        return found[0]

    def _report_errors(self, images: NDArray[np.uint8]) -> AbstractContextManager[None]:
        return report_errors(f"{self.model.name} failed on a batch of shape {images.shape}")
