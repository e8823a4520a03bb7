"""Telling what build-c wrote in a card without marks, as those of releases 0.1.0 to 0.3.0 are.

`unmarked.txt` lists those releases' own lines, where `{}` stands for a name, a number or a list of them. The lines that
come from the manifest, such as its title and terms, are also in today's card. Any other line is the user's.
"""

import json
import re
from dataclasses import dataclass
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
_SETTINGS = "as|recipe|resolution|split|corruptions|severities|seed|format|shard-size|limit|label-column|image-member"
_FLAG = rf"--(?:{_SETTINGS}|exif|edition|plugin) (?:[^\s']+|'[^']*')|--keep-size|--skip-bad|--[a-z-]+ [A-Z_]+"
_COMMAND = rf"build-c (?:reproduce \S+|[a-z0-9-]+)(?: (?>{_FLAG}))* --out rebuilt"


@dataclass(frozen=True)
class OwnParts:
    """The keys, with their values, and the lines that build-c may have written."""

    fields: list[tuple[str, Any]]
    lines: set[str]

    def has_paragraph(self, paragraph: str) -> bool:
        lines = paragraph.splitlines()
        return bool(self.lines) and all(line in self.lines or _earlier_lines().fullmatch(line) for line in lines)


def own_parts(manifest: Manifest | None, found: dict[str, Any]) -> OwnParts:
    """Return what build-c may have written into a card that has the keys `found`, and lies beside `manifest`."""
    if not manifest:
        return OwnParts([], set())
    configs = str(found.get("configs"))
    held = tuple(variant for variant in manifest.variants if f"data/{variant}/" in configs)
    dataset = Dataset(Path(), manifest, held or manifest.variants)
    loading = json.dumps(layout_card(dataset, None).loading_fields())
    earlier = loading.replace(json.dumps(dict(enumerate(readable_classes(manifest)))), json.dumps(manifest.classes))
    fields = [*default_fields(manifest).items(), *json.loads(loading).items(), *json.loads(earlier).items()]
    return OwnParts(fields, set(card_text(dataset, None).splitlines()))


@cache
def _earlier_lines() -> re.Pattern[str]:
    templates = (files(__package__) / "unmarked.txt").read_text("utf-8").splitlines()
    patterns = [_HOLE.join(map(re.escape, template.split("{}"))) for template in templates]
    return re.compile("|".join([*patterns, _COMMAND]))
