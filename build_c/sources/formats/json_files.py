"""Reading the JSON files that come with a dataset, and writing the JSON that travels with a sample."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from build_c.errors import UsageError
from build_c.sources.containers.locations import Stored
from build_c.tables import read_text


def read_json(file: Stored, shape: Any, what: str) -> Any:
    content = file.read()
    try:
        return msgspec.convert(json.loads(content), shape, strict=False, str_keys=True)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{file.describe()} is not {what}: {error}.") from error


def json_lines(path: Path, shown: str) -> dict[int, dict[str, object]]:
    """The object on each line, by the line's number."""
    records = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        try:
            if line.strip():
                records[number] = dict(json.loads(line).items())
        except (ValueError, AttributeError, RecursionError):
            raise UsageError(f"{shown}, line {number}, is not a JSON object.") from None
    return records


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
