"""README.md as a whole: our YAML keys and our marked block, with the user's keys and text around them."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import yaml

from build_c.cards import unmarked
from build_c.cards.edits import Edit, edited_fields, own_record, short_hash
from build_c.cards.gate import GATE_FIELDS, holds_imagenet
from build_c.cards.layouts import layout_card
from build_c.cards.metadata import LICENSE_KEYS, LOADING_KEYS, default_fields, to_yaml
from build_c.cards.text import card_text
from build_c.console import warn
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest

CARD_NAME = "README.md"

_BEGIN = (
    "<!-- build-c:begin\n"
    "build-c rewrites everything from here to build-c:end. Write your own text above or below this block.\n"
    "It knows its own keys and paragraphs by this record: {record}\n"
    "-->"
)
_END = "<!-- build-c:end -->"
_BLOCK = re.compile(rf"<!-- build-c:begin\n[^>]*? record: (?P<record>[^>]*)-->(?P<text>.*?)(?:{_END}|\Z)", re.DOTALL)
_PARAGRAPH = re.compile(r"^(`{3,}).*\n(?:.*\n)*?\1[ \t]*$|^[ \t]*\S.*(?:\n(?!```)[ \t]*\S.*)*", re.MULTILINE)


def render_card(dataset: Dataset, address: str | None, edit: Edit, *, has_preview: bool) -> str:
    """Return a dataset's card, with the user's edits in it."""
    defaults, loading = default_fields(dataset.manifest), layout_card(dataset, address).loading_fields()
    gated = edit.gated or (holds_imagenet(dataset.manifest) and not dataset.is_manifest_only)
    gate = GATE_FIELDS if gated else {}
    has_own_title = bool(re.search(r"(?m)^# ", edit.above))
    text = card_text(dataset, address, with_title=not has_own_title, with_preview=has_preview)
    record = own_record(defaults, [*gate.items(), *loading.items(), *_paragraphs(text)])
    kept = {name: value for name, value in (defaults | gate).items() if name not in edit.fields}
    header = f"---\n{to_yaml(kept)}{edit.yaml}{to_yaml(loading)}---"
    return _joined(header, edit.above, _BEGIN.format(record=record), text, _END, edit.below) + "\n"


def read_card(content: str, manifest: Manifest | None) -> Edit:
    """Find the user's edits in a card. `manifest` is the one beside it, which a card without marks needs."""
    found, header, text = _split(content)
    if block := _BLOCK.search(text):
        record = block["record"].split()
        moved = _users_paragraphs(block["text"], lambda paragraph: short_hash(paragraph) in record)
        if any(moved):
            warn(f"{CARD_NAME} was edited inside build-c's block. The edited paragraphs are moved out of it.")
        above, below = _joined(text[: block.start()], moved[0]), _joined(moved[1], text[block.end() :])
    else:
        own = unmarked.own_parts(manifest, found)
        record = [short_hash(item) for item in own.fields]
        above, below = _users_paragraphs(text, own.has_paragraph)
    fields = {name: value for name, value in edited_fields(found, record).items() if value != GATE_FIELDS.get(name, ())}
    lost = [fields.pop(name) for name in LOADING_KEYS if name in fields]
    if fields.keys() & LICENSE_KEYS:  # together they are one statement
        fields |= {name: found.get(name) for name in LICENSE_KEYS}
    gated = any(name in found and name not in fields for name in GATE_FIELDS)
    typed = _as_typed(header, found, {name: value for name, value in fields.items() if value is not None})
    return Edit(fields, typed, above, below, gated=gated, backup=content.encode() if lost else b"")


def add_gate_fields(content: str) -> str:
    """Add those of the gate's keys that a card lacks."""
    found, header, text = _split(content)
    missing = {name: value for name, value in GATE_FIELDS.items() if name not in found}
    return f"---\n{_as_typed(header, found, found)}{to_yaml(missing)}---\n{text}" if missing else content


@lru_cache(maxsize=8)  # a push reads a card several times, and 1,000 class names are slow to parse
def _split(content: str) -> tuple[dict[str, Any], str, str]:
    """Return a card's keys, the YAML that holds them, and its text."""
    from huggingface_hub import DatasetCard  # slow to import, and a new folder has no card to read

    if not content.lstrip().startswith("---"):
        return {}, "", content
    card = DatasetCard(content)
    header = content.removesuffix(card.text).strip().removeprefix("---").removesuffix("---").lstrip("\n")
    return card.data.to_dict(), header, card.text  # type: ignore[no-untyped-call]


def _as_typed(header: str, found: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Cut all but the wanted keys out of a header. Written anew, they would lose comments, and `no` its meaning."""
    for name in found.keys() - wanted.keys():
        header = re.sub(rf"(?m)^{re.escape(name)}:.*\n(?:[ -].*\n)*", "", header)
    try:
        is_right = (yaml.safe_load(header) or {}) == wanted
    except yaml.YAMLError:
        is_right = False
    return header if is_right and not header.startswith("{") else to_yaml(wanted)


def _users_paragraphs(text: str, is_ours: Callable[[str], bool]) -> tuple[str, str]:
    """Return the paragraphs that are not ours: those before our first one, and the rest. Each keeps its heading."""
    above: list[str] = []
    below: list[str] = []
    current, paragraphs = above, _paragraphs(text)
    ours = [*map(is_ours, paragraphs), True]
    for index, paragraph in enumerate(paragraphs):
        if not ours[index] or (paragraph.startswith("## ") and not ours[index + 1]):
            current.append(paragraph)
        else:
            current = below
    return _joined(*above), _joined(*below)


def _paragraphs(text: str) -> list[str]:
    """Split Markdown at blank lines. A code block is one paragraph."""
    return [match[0].rstrip() for match in _PARAGRAPH.finditer(text)]


def _joined(*parts: str) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())
