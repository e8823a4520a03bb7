"""The user's title, licence and authors, and the card's YAML header."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from build_c.errors import UsageError
from build_c.manifests.manifest import DEFAULT_LAYOUT, About, Manifest
from build_c.tables import read_text

LICENSE_NAME = "LICENSE"
LICENSE_KEYS = ("license", "license_name", "license_link")
LOADING_KEYS = ("configs", "dataset_info")  # they let `datasets` load the files, so a user's change is not kept

_MAX_LINE_LENGTH = 300
_MAX_DESCRIPTION_BYTES = 1_000_000
# The Hub refuses a card whose `license` is not on its list. These are the ones on it that are used for data.
_HUB_LICENSES = re.compile(
    r"apache-2\.0|mit|bsd-[23]-clause|cc0-1\.0|cc-by-(2\.0|2\.5|3\.0|4\.0)|cc-by-sa-[34]\.0|cc-by-nc(-sa)?-[234]\.0"
    r"|cc-by-nd-4\.0|cc-by-nc-nd-[34]\.0|cdla-sharing-1\.0|cdla-permissive-[12]\.0|c-uda|odc-by|odbl|pddl"
    r"|gpl-[23]\.0|lgpl-(2\.1|3\.0)|agpl-3\.0|mpl-2\.0|unlicense|openrail"
)


def about_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of `About` that the given options set."""
    fields: dict[str, Any] = {key: _one_line(key, options[key]) for key in ("title", "license") if key in options}
    if "author" in options:
        fields["authors"] = tuple(_one_line("author", name) for name in options["author"])
    if "description" in options:
        text = read_text(options["description"], _MAX_DESCRIPTION_BYTES)
        fields["description"] = "\n".join(text.splitlines()).strip()
    return fields


def _one_line(option: str, value: str) -> str:
    line = " ".join(value.split())
    if not line or len(line) > _MAX_LINE_LENGTH or re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", line):
        raise UsageError(f"--{option} takes 1 to {_MAX_LINE_LENGTH} printable characters; got {line[:40]!r}.")
    return line


def default_fields(manifest: Manifest) -> dict[str, Any]:
    """Return the header's keys that build-c writes until the user changes them."""
    fields: dict[str, Any] = {
        "pretty_name": Quoted(manifest.about.title),
        **{name: Quoted(value) for name, value in license_metadata(manifest.about.license).items()},
        "tags": ["robustness", manifest.settings.layout or DEFAULT_LAYOUT, "build-c"],
    }
    if manifest.classes:
        fields["task_categories"] = ["image-classification"]
    return fields


def license_metadata(license: str) -> dict[str, str]:
    """Return the header's licence fields. One that the Hub does not list needs a name and a file."""
    name = re.sub(r"[^a-z0-9.]+", "-", license.lower()).strip("-.")
    if _HUB_LICENSES.fullmatch(name):
        return {"license": name}
    return {"license": "other", "license_name": name[:60].strip("-.") or "source-terms", "license_link": LICENSE_NAME}


def license_text(about: About) -> bytes:
    return "\n\n".join(filter(None, (about.license, about.terms))).encode() + b"\n"


class Quoted(str):
    """Text that YAML always quotes, so that no parser reads a class named `1e3` or `no` as a number or a boolean."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    pass


_Dumper.add_representer(Quoted, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", str(text), '"'))


def to_yaml(fields: Mapping[str, Any]) -> str:
    """Write keys of the header. The Hub's client cannot quote, and is too slow to import for every local build."""
    return yaml.dump(dict(fields), Dumper=_Dumper, sort_keys=False, width=10**9) if fields else ""
