"""Telling what build-c wrote in a card without marks, as those of releases 0.1.0 to 0.3.0 are.

`unmarked.txt` lists those releases' own lines, where `{}` stands for a name, a number or a list of them. The lines that
come from the manifest, such as its title and terms, are also in today's card. Any other line is the user's.
"""

import json
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from build_c.cards.layouts import layout_card, readable_classes
from build_c.cards.metadata import default_fields
from build_c.cards.text import card_text
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest

_WORD = r"[\w`\"./+-]+(?:,[0-9]{3})*"
_HOLE = rf"{_WORD}(?:, {_WORD})*(?: and [0-9,]+ more)?"


@dataclass(frozen=True)
class OwnParts:
    """The keys, with their values, and the lines that build-c may have written."""

    fields: list[tuple[str, Any]]
    lines: set[str]

    def has_paragraph(self, paragraph: str) -> bool:
        return bool(self.lines) and all(map(self._has_line, paragraph.splitlines()))

    def _has_line(self, line: str) -> bool:
        if line.startswith("build-c "):  # today's commands may have more flags, and name no repository
            words = set(re.sub(r"^build-c reproduce \S+", "build-c", line).split())
            return any(words <= set(ours.split()) for ours in self.lines)
        return line in self.lines or bool(_earlier_lines().fullmatch(line))


def own_parts(manifest: Manifest | None, found: dict[str, Any]) -> OwnParts:
    """Return what build-c may have written into a card that has the keys `found`, and lies beside `manifest`."""
    if not manifest:
        return OwnParts([], set())
    configs = str(found.get("configs"))
    held = tuple(variant for variant in manifest.variants if f"data/{variant}/" in configs)
    whole = Dataset(Path(), manifest, manifest.variants)
    dataset = replace(whole, variants=held or manifest.variants)
    loading = json.dumps(layout_card(dataset, None).loading_fields())
    earlier = loading.replace(json.dumps(dict(enumerate(readable_classes(manifest)))), json.dumps(manifest.classes))
    fields = [*default_fields(manifest).items(), *json.loads(loading).items(), *json.loads(earlier).items()]
    return OwnParts(fields, {*card_text(dataset, None).splitlines(), *card_text(whole, None).splitlines()})


@cache
def _earlier_lines() -> re.Pattern[str]:
    templates = (files(__package__) / "unmarked.txt").read_text("utf-8").splitlines()
    return re.compile("|".join(_HOLE.join(map(re.escape, template.split("{}"))) for template in templates))
