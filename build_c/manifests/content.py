"""Digests of what a file holds, for files whose bytes depend on the version of a library."""

import hashlib
import io
import re
import zipfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from build_c.manifests.images import load_image

_BATCH_ROWS = 32
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_FROM_A_LIBRARY = re.compile(rb"RIFF....WEBP|II\*\0|MM\0\*|GIF8[79]a|\0\0\0\x0cjP  |\xff\x4f\xff\x51", re.DOTALL)
_Digests = defaultdict[tuple[str, ...], Any]


def content_digest(file: Path | BinaryIO, name: str) -> str:
    """Hash the values of a parquet file, the arrays of an .npz file, or the pixels of an image."""
    if name.lower().endswith(".parquet"):
        return _table_digest(file)
    if name.lower().endswith(".npz"):
        return _arrays_digest(file)
    return image_digest(file.read_bytes() if isinstance(file, Path) else file.read())


def image_digest(content: bytes) -> str:
    if content.startswith(_TIFF):  # Pillow reads only some of them
        import tifffile

        values = tifffile.imread(io.BytesIO(content), key=0, maxworkers=1)
        return hashlib.sha256(f"TIFF {values.dtype} {values.shape}".encode() + values.tobytes()).hexdigest()
    image = load_image(content)
    image = image.convert("RGBA") if image.mode == "P" else image
    return hashlib.sha256(f"{image.format} {image.mode} {image.size}".encode() + image.tobytes()).hexdigest()


def _arrays_digest(file: Path | BinaryIO) -> str:
    digest = hashlib.sha256()
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                digest.update(name.encode() + hashlib.file_digest(member, "sha256").digest())  # type: ignore[call-overload]
    return digest.hexdigest()


def _table_digest(file: Path | BinaryIO) -> str:
    """Each part of a column has its own hash, so the size of the row groups has no effect."""
    import pyarrow.parquet as pq  # slow to load

    digests: _Digests = defaultdict(hashlib.sha256)
    with pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
        schema = table.schema_arrow
        digests["features",].update((schema.metadata or {}).get(b"huggingface", b"") + "\0".join(schema.names).encode())
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
            for name, column in zip(schema.names, batch.columns, strict=True):
                _add_values(digests, ("column", name), column)
    parts = ("\0".join(name).encode() + digests[name].digest() for name in sorted(digests))
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _cell_content(cell: bytes) -> bytes:
    """JPEG and PNG files come from our own encoders. Of the other images, only the pixels are the same everywhere."""
    if _FROM_A_LIBRARY.match(cell):
        with suppress(Exception):  # decoders raise many kinds
            return image_digest(cell).encode()
    return cell


def _add_values(digests: _Digests, name: tuple[str, ...], array: Any) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    if isinstance(array, pa.MapArray):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    is_bytes = not pa.types.is_nested(array.type) and any(word in str(array.type) for word in ("string", "binary"))
    if is_bytes:
        array = array.cast(pa.large_binary())
    digests[*name, "empty"].update(array.is_null().to_numpy(zero_copy_only=False))
    if array.null_count == len(array):
        return
    array = array.drop_null()
    if pa.types.is_struct(array.type):
        for field, values in zip(array.type, array.flatten(), strict=True):
            _add_values(digests, (*name, "field", field.name), values)
    elif pa.types.is_nested(array.type):
        digests[*name, "lengths"].update(pc.list_value_length(array).to_numpy().astype("<i8"))
        _add_values(digests, (*name, "items"), array.flatten())
    elif is_bytes:
        for cell in map(_cell_content, array.to_pylist()):
            digests[*name, "bytes"].update(len(cell).to_bytes(8))
            digests[*name, "bytes"].update(cell)
    elif pa.types.is_boolean(array.type):
        digests[*name, "bool"].update(array.to_numpy(zero_copy_only=False))
    else:
        width = array.type.bit_width // 8
        digests[*name, str(array.type)].update(array.buffers()[1].slice(array.offset * width, len(array) * width))
