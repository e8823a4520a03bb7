"""What the writers of all layouts share."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from build_c.files import naming
from build_c.manifests.shards import StoredSample
from build_c.sources.keys import original_name
from build_c.variants import Variant

Reader = Callable[[Variant], Iterable[StoredSample]]

_NOT_A_FILE_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]|\A[. ]*\Z')


def file_name(key: str) -> str:
    """The original name. A part that could lead out of the folder, or that Windows refuses, stays escaped."""
    parts = ((part, original_name(part)) for part in key.split("/"))
    return "/".join(name if is_file_name(name) else part for part, name in parts)


def is_file_name(name: str) -> bool:
    return not _NOT_A_FILE_NAME.search(name)


def write_new(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path), path.open("xb") as file:
        file.write(content)
