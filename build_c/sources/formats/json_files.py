"""Reading the JSON files that come with a dataset, and writing the JSON that travels with a sample."""

import json
from typing import Any

import msgspec

from build_c.errors import UsageError
from build_c.sources.containers.locations import Stored


def read_json(file: Stored, shape: Any, what: str) -> Any:
    content = file.read()
    try:
        return msgspec.convert(json.loads(content), shape, strict=False, str_keys=True)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{file.describe()} is not {what}: {error}.") from error


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
