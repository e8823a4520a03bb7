"""A user's own words for a card: title, licence, authors and description, and the citation made of them."""

import re
from collections.abc import Mapping
from typing import Any

from build_c import checks
from build_c.errors import UsageError
from build_c.manifests.manifest import Manifest
from build_c.markup import latex_text
from build_c.tables import read_text

_MOST_CHARACTERS = 300
_MAX_DESCRIPTION_BYTES = 1_000_000
# The Hub refuses a card whose `license` is not on its list; these are the ones in use for data.
_HUB_LICENSES = re.compile(
    r"apache-2\.0|mit|bsd-[23]-clause|cc0-1\.0|cc-by-(2\.0|2\.5|3\.0|4\.0)|cc-by-sa-[34]\.0|cc-by-nc(-sa)?-[234]\.0"
    r"|cc-by-nd-4\.0|cc-by-nc-nd-[34]\.0|cdla-sharing-1\.0|cdla-permissive-[12]\.0|c-uda|odc-by|odbl|pddl"
    r"|gpl-[23]\.0|lgpl-(2\.1|3\.0)|agpl-3\.0|mpl-2\.0|unlicense|openrail"
)


def about_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `About` that the given options change."""
    fields: dict[str, Any] = {key: _line(f"--{key}", options[key]) for key in ("title", "license") if key in options}
    if authors := tuple(_line("--author", name) for name in checks.several(options.get("author", ()))):
        fields["authors"] = authors
    if path := checks.path("--description", options.get("description")):
        fields["description"] = "\n".join(read_text(path, _MAX_DESCRIPTION_BYTES).splitlines()).strip()
    return fields


def _line(option: str, value: object) -> str:
    line = " ".join(checks.text(option, value).split())
    if not line or len(line) > _MOST_CHARACTERS or re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", line):
        raise UsageError(f"{option} takes 1 to {_MOST_CHARACTERS} printable characters; got {line[:40]!r}.")
    return line


def license_metadata(license: str) -> dict[str, str]:
    """The card's fields. With `other`, the Hub wants a name and a link; `push` writes the file."""
    name = re.sub(r"[^a-z0-9.]+", "-", license.lower()).strip("-.")
    if _HUB_LICENSES.fullmatch(name):
        return {"license": name}
    return {"license": "other", "license_name": name[:60].strip("-.") or "source-terms", "license_link": "LICENSE"}


def own_citation(manifest: Manifest, repo: str | None) -> str:
    """It has no year, since a manifest holds no time."""
    about = manifest.about
    # In braces, BibTeX neither splits an institution at its "and" nor takes its commas for a name's.
    names = (f"{{{latex_text(n)}}}" if re.search(r"(?i)\band\b|,.*,|,$", n) else latex_text(n) for n in about.authors)
    fields = {"title": f"{{{latex_text(about.title)}}}", "author": " and ".join(names)}
    if repo:
        fields["url"] = f"https://huggingface.co/datasets/{repo}"
    fields["note"] = f"Built with build-c, digest {manifest.digest[:12]}"
    lines = ",\n".join(f"  {name:6} = {{{value}}}" for name, value in fields.items())
    key = re.sub("[^a-z0-9]", "", about.title.lower())[:30] or "dataset"
    return f"@misc{{{key},\n{lines}\n}}"
