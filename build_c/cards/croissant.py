"""`croissant.json`: the dataset in MLCommons' Croissant format, with the responsible-AI and provenance fields."""

import json
import re
from typing import Any

import msgspec

from build_c.cards.commands import reproduce_command
from build_c.cards.edits import Edit, edited_fields, own_record
from build_c.cards.layouts import Json, hub_repo, hub_url, layout_card
from build_c.cards.text import citations, notes, purpose
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest
from build_c.suites import SUITES

CROISSANT_NAME = "croissant.json"

_OURS = "build-c"  # the key that holds the open questions and the record. JSON-LD readers skip it.
_LISTS = ("distribution", "recordSet")  # their entries are ours if the id starts with `data/`
_QUESTIONS = {
    "creator": "Who made this dataset?",
    "datePublished": "On which day was it published? Write it like 2026-01-31.",
    "license": "Under which licence do you share it?",
    "url": "Where is it published?",
    "rai:dataBiases": "Which people, places or conditions do the source images show too often, or too rarely?",
    "rai:personalSensitiveInformation": "Do the images or labels show faces, names, health or other personal data?",
    "rai:dataSocialImpact": "What good or harm could its use do, and what have you done about the harm?",
    "prov:wasDerivedFrom": "Where do the source images come from? Give a web address or a DOI.",
}
_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format includes isLiveDataset "
    "jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source "
    "subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "prov": "http://www.w3.org/ns/prov#",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
    _OURS: None,
}


def render_croissant(dataset: Dataset, address: str | None, edit: Edit, license: Any) -> bytes:
    """Return `croissant.json`, with the user's edits in it. A field that only they can fill in is null."""
    defaults = _default_fields(dataset, address, license)
    lists: dict[str, list[Json]] = {name: [] for name in _LISTS}
    layout = layout_card(dataset, address)
    for variant in dataset.variants:
        for name, entries in zip(_LISTS, layout.croissant(variant), strict=True):
            lists[name] += entries
    document = {name: value for name, value in (defaults | edit.fields).items() if name not in _LISTS}
    document[_OURS] = {
        "unanswered": {name: question for name, question in _QUESTIONS.items() if not document.get(name)},
        "record": own_record(defaults, lists.items()),
    }
    document |= {name: [*lists[name], *edit.fields.get(name, ())] for name in _LISTS}
    document["@context"] = document.pop("@context")  # last, so that the fields to fill in come first
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def read_croissant(content: str) -> Edit:
    """Find the user's edits in `croissant.json`."""
    found = msgspec.json.decode(content.strip() or "{}", type=Json)
    record = msgspec.convert(found.pop(_OURS, {}), Json).get("record", "").split()
    ours, added = {}, {}
    for name in _LISTS:
        entries = msgspec.convert(found.pop(name, []), list[Json])
        ours[name] = [entry for entry in entries if _is_ours(entry)]
        if theirs := [entry for entry in entries if not _is_ours(entry)]:
            added[name] = theirs
    changed = any(edited_fields(ours, record).get(name) for name in _LISTS)
    return Edit(edited_fields(found, record) | added, backup=content.encode() if changed else b"")


def unanswered(content: bytes) -> list[str]:
    """Return the fields of a rendered file that only the user can fill in."""
    return list(json.loads(content)[_OURS]["unanswered"])


def _is_ours(entry: Json) -> bool:
    return str(entry.get("@id")).startswith("data/")


def _default_fields(dataset: Dataset, address: str | None, license: Any) -> Json:
    manifest, about, settings = dataset.manifest, dataset.manifest.about, dataset.manifest.settings
    repo = hub_repo(address)
    limits = [note.replace("**", "") for note in notes(dataset)]
    if settings.kind.has_corruptions:
        limits.append("The corruptions are simulated, so a score on them does not show how safe a model is in use.")
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": ["http://mlcommons.org/croissant/1.0", "http://mlcommons.org/croissant/RAI/1.0"],
        "name": about.title,
        "description": about.description or purpose(manifest),
        "identifier": f"build-c digest {manifest.digest}",
        "version": f"{manifest.data_version}.0.0",
        "url": hub_url(repo) if repo else address,
        "creator": [{"@type": "sc:Person", "name": name} for name in about.authors] or None,
        "datePublished": None,
        "license": license or None,
        "conditionsOfAccess": about.terms,
        "citeAs": citations(manifest, address),
        "rai:dataUseCases": purpose(manifest),
        "rai:dataLimitations": " ".join(
            [*limits, "It is for testing. A model that was trained on it scores too well."]
        ),
        "rai:dataBiases": None,
        "rai:personalSensitiveInformation": None,
        "rai:dataSocialImpact": None,
        "rai:hasSyntheticData": settings.kind.has_corruptions,
        "prov:wasDerivedFrom": _source(manifest),
        "prov:wasGeneratedBy": _activity(manifest, address),
    }


def _source(manifest: Manifest) -> Json | None:
    """Describe the source images, unless they are the user's own."""
    suite, terms = SUITES.get(manifest.settings.suite), manifest.about.terms
    if not manifest.about.from_imagenet and not (suite and (suite.is_benchmark or suite.source.bundled)):
        return None
    source = {"@type": "prov:Entity", "name": f"The source images of {manifest.about.title}", "description": terms}
    if link := re.search(r"https://[^\s)]+", terms):
        source["url"] = link[0]
    return source


def _activity(manifest: Manifest, address: str | None) -> Json:
    settings = manifest.settings
    work = "Stored the source's images unchanged"
    if settings.kind.computed:
        work = f"Applied the recipe {settings.recipe} with seed {settings.seed} to each source image"
    if settings.stream:
        work = f"Made the stream {settings.recipe} ({settings.stream}, seed {settings.seed}) from the source images"
    return {
        "@type": "prov:Activity",
        "description": f"{work}. This command repeats it: {reproduce_command(manifest, address)}",
        "prov:wasAssociatedWith": {
            "@type": "prov:SoftwareAgent",
            "name": "build-c",
            "softwareVersion": manifest.libraries.get("build-c"),
        },
    }
