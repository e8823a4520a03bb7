"""The protocols that this installation knows. Those with a name are as in Marsden et al. (2024)."""

from collections.abc import Iterator, Sequence

import numpy as np

from build_c import checks
from build_c.errors import unknown_name
from build_c.evaluation.protocols.adapting import Adapting
from build_c.evaluation.protocols.frozen import Frozen
from build_c.evaluation.protocols.protocol import Protocol
from build_c.evaluation.protocols.sequence import Places
from build_c.manifests.shards import StoredSample
from build_c.variants import Variant


def step_by_step(variants: Sequence[Variant], samples: Sequence[StoredSample], seed: int) -> Iterator[Places]:
    for step in range(len(variants)):
        yield step * len(samples) + np.arange(len(samples))


def all_shuffled(variants: Sequence[Variant], samples: Sequence[StoredSample], seed: int) -> Iterator[Places]:
    yield _shuffle(len(variants) * len(samples), seed, "mixed")


def class_by_class(variants: Sequence[Variant], samples: Sequence[StoredSample], seed: int) -> Iterator[Places]:
    classes, own = np.unique([sample.label or 0 for sample in samples], return_inverse=True)
    for step, variant in enumerate(variants):
        turns = _shuffle(len(classes), seed, f"correlated/{variant}")
        yield step * len(samples) + np.argsort(turns[own], kind="stable")


def _shuffle(count: int, seed: int, name: str) -> Places:
    from build_c.corruptions.stream import Stream  # it loads Numba

    return np.argsort(Stream(seed, "protocol", 0, name).words(count), kind="stable")


PROTOCOLS: list[Protocol] = [
    Frozen(),
    Adapting("per-shift", step_by_step, resets_each_stretch=True),
    Adapting("continual", step_by_step),
    Adapting("gradual", step_by_step, ramp=(1, 2, 3, 4, 5, 4, 3, 2, 1)),
    Adapting("mixed", all_shuffled),
    Adapting("correlated", class_by_class, needs_labels=True),
]


def find_protocol(name: object) -> Protocol:
    """None is a frozen model's."""
    if name is None:
        return PROTOCOLS[0]
    typed = checks.text("--protocol", name).strip().lower().replace("_", "-")
    known = {protocol.name: protocol for protocol in PROTOCOLS if protocol.name}
    if typed not in known:
        raise unknown_name("protocol", typed, known)
    return known[typed]
