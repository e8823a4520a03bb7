"""An evaluation's checked options."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from build_c import checks
from build_c.errors import UsageError, unknown_name
from build_c.evaluation.models.loading import name_of
from build_c.evaluation.models.model import Placement
from build_c.evaluation.selection import chosen_attacks
from build_c.variants import Variant

MOST_BATCH_SIZE = 65_536
_PRECISIONS = {"float32": "", "float16": "float16", "bfloat16": "bfloat16"}  # as the results record them
_SHORT_NAMES = {"half": "float16", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


@dataclass(frozen=True)
class EvalSpec:
    """Each field is the option of that name. Which images there are, and in which order, is said elsewhere."""

    model: object
    out: Path
    name: str
    device: str = ""
    precision: str = ""
    batch_size: int | None = None
    metric: str | None = None
    classes: Path | None = None
    per_class: int | None = None
    attacks: tuple[Variant, ...] = ()
    ignore_label: int | None = None
    mask_values: str | None = None
    prompts: Path | None = None

    @classmethod
    def checked(cls, model: object, out: Path, options: dict[str, Any]) -> Self:
        """`options` holds only those that were given."""
        name = " ".join(checks.text("--name", options["name"]).split()) if "name" in options else name_of(model)
        if not name:
            raise UsageError(f"{'--name' if 'name' in options else '--model'} is empty.")
        metric, ignored, mask_values = options.get("metric"), options.get("ignore_label"), options.get("mask_values")
        return cls(
            model,
            out,
            name,
            device=str(options.get("device", "")),
            precision=_precision(options.get("precision")),
            batch_size=checked_batch_size(options.get("batch_size")),
            metric=None if metric is None else checks.text("--metric", metric),
            classes=checks.path("--classes", options.get("classes")),
            per_class=checks.count("--per-class", options.get("per_class")),
            attacks=chosen_attacks(options.get("attacks")),
            ignore_label=None if ignored is None else checks.whole_number("--ignore-label", ignored, 0),
            mask_values=None if mask_values is None else checks.path_text("--mask-values", mask_values),
            prompts=checks.path("--prompts", options.get("prompts")),
        )

    @property
    def placement(self) -> Placement:
        return Placement(self.device, self.precision)


OPTIONS = tuple(field.name for field in fields(EvalSpec))


def checked_batch_size(given: object) -> int | None:
    size = checks.count("--batch-size", given)
    if size and size > MOST_BATCH_SIZE:
        raise UsageError(f"--batch-size is at most {MOST_BATCH_SIZE:,}; got {size:,}.")
    return size


def _precision(given: object) -> str:
    name = str(given or "float32").lower().removeprefix("torch.")
    name = _SHORT_NAMES.get(name, name)
    if name not in _PRECISIONS:
        raise unknown_name("precision", name, _PRECISIONS)
    return _PRECISIONS[name]
