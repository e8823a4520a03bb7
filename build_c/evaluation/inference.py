"""Running a model on samples as they come: decoding ahead of it, and gathering batches."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from build_c.cropping import MAX_ASPECT, short_side_256_centre
from build_c.errors import BuildCError
from build_c.evaluation.evaluators.evaluator import Evaluator
from build_c.evaluation.models.model import Batch
from build_c.manifests.manifest import Settings
from build_c.manifests.pixels import sample_pixels
from build_c.readers.feed import Fed
from build_c.suites.catalogue import SUITES
from build_c.variants import Variant

_MOST_BATCH_BYTES = 128_000_000  # keeps a batch of full-size photographs in memory


@dataclass
class Question:
    """A sample for the model, under an `attack` or as it is. `answers` grows by one for each of its frames."""

    fed: Fed
    truth: Any
    attack: Variant | None = None
    answers: list[Any] = field(default_factory=list)

    @property
    def row(self) -> Variant:
        return self.attack or self.fed.variant


Answered = Callable[[list[Question]], None]


class Inference:
    """After each batch, `answered` gets the questions that now have all their answers. `finish` leaves none open."""

    def __init__(self, evaluator: Evaluator, batch_size: int, threads: Executor, answered: Answered) -> None:
        self._evaluator, self._batch_size, self._threads, self._answered = evaluator, batch_size, threads, answered
        self._settings = evaluator.facts.settings
        self._decoding: deque[tuple[Sequence[Question], Future[Batch]]] = deque()
        self._batches: dict[Variant | None, list[tuple[Question, int, Batch]]] = defaultdict(list)
        self._ahead = 4

    def ask(self, questions: Sequence[Question]) -> None:
        """All of `questions` are about one sample."""
        self._decoding.append((questions, self._threads.submit(model_input, self._settings, questions[0].fed)))
        while len(self._decoding) > self._ahead:
            self._take_decoded()

    def finish(self) -> None:
        while self._decoding:
            self._take_decoded()
        for attack in list(self._batches):
            self._run(attack)

    def _take_decoded(self) -> None:
        questions, decoding = self._decoding.popleft()
        frames = decoding.result()
        most = max(1, min(self._batch_size, _MOST_BATCH_BYTES // frames[0].nbytes))
        sizes_vary = self._settings.resize is None and self._settings.recipe
        self._ahead = 4 if sizes_vary else 2 + most // len(frames)
        for question in questions:
            for frame in frames:
                if (batch := self._batches[question.attack]) and batch[0][2].shape != frame.shape:
                    self._run(question.attack)
                self._batches[question.attack].append((question, len(frames), frame))
                if len(self._batches[question.attack]) >= most:
                    self._run(question.attack)

    def _run(self, attack: Variant | None) -> None:
        if not (waiting := self._batches.pop(attack)):
            return
        batch = np.stack([frame for _, _, frame in waiting])
        if attack:
            answers = self._evaluator.attacked(attack, batch, [question.fed.sample.key for question, _, _ in waiting])
        else:
            answers = self._evaluator.answers(batch)
        complete = []
        for (question, frames, _), answer in zip(waiting, answers, strict=True):
            question.answers.append(answer)
            if len(question.answers) == frames:
                complete.append(question)
        self._answered(complete)


def model_input(settings: Settings, fed: Fed) -> Batch:
    """A sample's frames. A build's images are prepared already, and are never cropped again."""
    pixels = sample_pixels(settings, fed.variant, fed.sample)
    if settings.recipe is None:
        if border := SUITES[settings.suite].border if settings.suite in SUITES else 0:
            pixels = pixels[border:-border, border:-border]
        short, long = sorted(pixels.shape[:2])
        if not short or long > MAX_ASPECT * short:
            raise BuildCError(f"{fed.sample.key!r} is too thin to resize: {short}×{long} pixels.")
        pixels = np.asarray(short_side_256_centre(Image.fromarray(pixels), 224))
    frames = pixels if len(settings.image_members(fed.variant)) > 1 else pixels[None]
    return frames if frames.ndim == 4 else frames[..., None]
