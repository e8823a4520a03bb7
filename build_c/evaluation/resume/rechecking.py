"""Before a run resumes, the model must repeat some of its earlier predictions: a function has no weights to hash."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from build_c.errors import UsageError
from build_c.evaluation.evaluators.evaluator import Evaluator
from build_c.evaluation.inference import Answered, Inference, Question
from build_c.evaluation.resume.progress import Progress, members_hash
from build_c.readers.feed import Fed, ShardEnd
from build_c.variants import Variant

_MOST_HELD_BYTES = 200_000_000


class Recheck:
    """`shards` are those to ask the feed for, ahead of all others."""

    def __init__(self, out: Path, evaluator: Evaluator, progress: Progress, batch_size: int) -> None:
        self._out, self._evaluator = out, evaluator
        firsts = {row: block for row in evaluator.facts.variants if (block := progress.first_block(row)) is not None}
        begun = [ShardEnd(row, block) for row, block in firsts.items() if block == min(firsts.values())]
        to_do = [shard for shard in begun if shard.block in progress.to_do.get(shard.variant, ())]
        done = [shard for shard in begun if shard not in to_do]
        self.shards = list(dict.fromkeys([*done[:1], *done[-1:], *to_do]))[: evaluator.rechecked]
        # Of a few shards a whole batch each, which is the same batch as before where they are stored.
        self._images_each = batch_size if len(self.shards) <= 3 else evaluator.rechecked // len(self.shards)
        self._earlier = {shard: progress.earlier(*shard) for shard in self.shards}

    def passed(
        self,
        events: Iterator[Fed | ShardEnd],
        needed: Mapping[Variant, set[int]],
        inference: Callable[[Answered], Inference],
    ) -> Iterator[Fed | ShardEnd]:
        """The `needed` shards' events, none of them before the check has passed."""
        held, size, asked = list[Fed | ShardEnd](), 0, 0
        left = {shard: self._images_each for shard in self.shards if self._earlier[shard]}
        model = inference(self._compare)
        while left and not (asked and size > _MOST_HELD_BYTES) and (event := next(events, None)):
            if event.block in needed.get(event.variant, ()):
                held.append(event)
                size += sum(map(len, event.sample.members.values())) if isinstance(event, Fed) else 0
            if (shard := ShardEnd(*event[:2])) not in left:
                continue
            if isinstance(event, Fed) and (question := self._question(event)):
                model.ask([question])
                asked += 1
                left[shard] -= len(self._evaluator.facts.settings.image_members(event.variant))
            if event == shard or left[shard] <= 0:
                del left[shard]
                model.finish()
        model.finish()
        yield from held
        del held
        yield from (event for event in events if event.block in needed.get(event.variant, ()))

    def _question(self, fed: Fed) -> Question | None:
        members, record = self._earlier[ShardEnd(*fed[:2])].get(fed.sample.key, (None, None))
        if record is None or members not in (None, members_hash(fed.sample)):
            return None
        return Question(fed, self._evaluator.truth(fed.sample))

    def _compare(self, questions: list[Question]) -> None:
        for question in questions:
            variant, block, sample = question.fed
            _, earlier = self._earlier[ShardEnd(variant, block)][sample.key]
            if not self._evaluator.repeats(earlier, question.truth, question.answers):
                raise UsageError(
                    f"{self._out} was begun with another model: {self._evaluator.model.name} now answers otherwise "
                    f"for {sample.key} in {variant}. It has changed, or is random; choose another --out."
                )
