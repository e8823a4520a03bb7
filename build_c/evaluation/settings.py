"""The settings of an evaluation."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from build_c import checks
from build_c.errors import UsageError, one_of, unknown_name
from build_c.evaluation.protocols import Protocol, find_protocol
from build_c.options import Options
from build_c.scores.tasks import ATTACKS
from build_c.variants import Names, Variant

MAX_BATCH_SIZE = 65_536
MAX_ROUNDS = 1000
MAX_INPUT_SIZE = 4096
_PRECISIONS = {"float32": "", "float16": "float16", "bfloat16": "bfloat16"}  # as the results store them
_SHORT_PRECISIONS = {"half": "float16", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


@dataclass(frozen=True)
class EvalSettings:
    """Each field is the option of that name. The options that choose the images are not here."""

    name: str | None = None
    device: str = ""
    precision: str = ""
    normalize: str = ""
    input_size: int | None = None
    mode: str = ""
    skip_checks: bool = False
    batch_size: int | None = None
    protocol: Protocol | None = None
    rounds: int = 1
    metric: str | None = None
    classes: Path | None = None
    per_class: int | None = None
    attacks: tuple[Variant, ...] = ()
    ignore_label: int | None = None
    mask_values: str | None = None
    prompts: Path | None = None


def split_options(options: Options) -> tuple[EvalSettings, Options]:
    """Return the settings of the evaluation, and the remaining options, which choose the images."""
    names = {field.name for field in fields(EvalSettings)}
    own: dict[str, Any] = {name: value for name, value in options.items() if name in names}
    parsers: dict[str, Any] = {
        "name": _parse_name,
        "device": str,
        "precision": _parse_precision,
        "normalize": lambda name: _parse_choice("--normalize", name, ("imagenet", "none")),
        "mode": lambda name: _parse_choice("--mode", name, ("eval", "train")),
        "protocol": find_protocol,
        "attacks": _parse_attacks,
    }
    settings = EvalSettings(**{name: parsers[name](value) if name in parsers else value for name, value in own.items()})

    for name, most in (("batch_size", MAX_BATCH_SIZE), ("rounds", MAX_ROUNDS), ("input_size", MAX_INPUT_SIZE)):
        if own.get(name, 0) > most:
            raise UsageError(f"{checks.flag(name)} is at most {most:,}; got {own[name]:,}.")
    if "rounds" in options and not settings.protocol:
        raise UsageError("--rounds repeats the sequence of a --protocol; give one.")
    if settings.attacks and settings.protocol:
        raise UsageError("--attacks shows the model each image many times, which a --protocol does not allow.")
    return settings, {name: value for name, value in options.items() if name not in names}


def _parse_name(name: str) -> str:
    if not name.strip():
        raise UsageError("--name is empty.")
    return " ".join(name.split())


def _parse_choice(flag: str, name: str, choices: Sequence[str]) -> str:
    if name.lower() not in choices:
        raise UsageError(f"{flag} is {one_of(choices)}; got {name!r}.")
    return name.lower()


def _parse_precision(precision: object) -> str:
    name = str(precision or "float32").lower().removeprefix("torch.")
    name = _SHORT_PRECISIONS.get(name, name)
    if name not in _PRECISIONS:
        raise unknown_name("precision", name, _PRECISIONS)
    return _PRECISIONS[name]


def _parse_attacks(names: Names) -> tuple[Variant, ...]:
    text = ",".join(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else str(names)
    words = set(re.split(r"[,;\s]+", text.lower().strip(" ,;")))
    known = ["all", *(attack.corruption for attack in ATTACKS)]
    if unknown := sorted(words - set(known)):
        raise unknown_name("attack", unknown[0], known)
    return tuple(attack for attack in ATTACKS if words & {"all", attack.corruption})
