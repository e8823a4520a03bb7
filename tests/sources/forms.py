"""Writing the same images in each form that a source can have."""

import gzip
import io
import json
import struct
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from build_c.sources.listing import SourceRequest
from build_c.sources.reader import read_source
from build_c.suites.catalogue import SUITES


def encoded(pixels, kind="PNG", **options):
    buffer = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(buffer, kind, **options)
    return buffer.getvalue()


DOT = encoded(np.zeros((2, 2, 3), np.uint8))


def dots(*names):
    return dict.fromkeys(names, DOT)


def turned(pixels, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return encoded(pixels, "JPEG", exif=exif)


def write(path, files):
    """A folder, a zip or a tar, as the name says. Values that are not bytes are written as JSON."""
    files = {name: v if isinstance(v, bytes) else json.dumps(v).encode() for name, v in files.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif ".tar" in path.suffixes:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def parquet(contents, names, classes=None, image="image", **labels):
    table = pa.table({image: [{"bytes": c, "path": n} for c, n in zip(contents, names, strict=True)], **labels})
    if classes:
        features = {"label": {"names": classes, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()


def idx(array, zipped=False):
    content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
    return gzip.compress(content, mtime=0) if zipped else content


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def listed(suite, source, **options):
    scratch = source.parent / ".scratch"
    scratch.mkdir(exist_ok=True)
    return read_source(SUITES[suite].source, SourceRequest(suite, str(source), **options), scratch)


def labels_of(listing):
    return {sample.key: sample.label for sample in listing.samples}
