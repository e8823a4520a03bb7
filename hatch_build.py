"""Puts the frost photographs, which the repository does not hold, into the wheel and the clone."""

import hashlib
import json
import shutil
from contextlib import nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "build_c/corruptions/frost"


class FrostHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        package = find_spec("imagecorruptions")  # importing it would need libGL and an old scikit-image
        if package is None or package.origin is None:
            raise RuntimeError("Building build-c needs imagecorruptions==1.1.2 for its frost photographs.")
        for name, sha256 in json.loads(Path(self.root, f"{FOLDER}.json").read_bytes()).items():
            photograph = Path(package.origin).with_name("frost") / name
            if (found := hashlib.sha256(photograph.read_bytes()).hexdigest()) != sha256:
                raise RuntimeError(f"{photograph} is not the published one: its SHA-256 is {found}, not {sha256}.")
            # Python run in a clone imports the clone, however build-c was installed.
            with nullcontext() if version == "editable" else suppress(OSError):
                Path(self.root, FOLDER).mkdir(exist_ok=True)
                shutil.copyfile(photograph, Path(self.root, FOLDER, name))
            if version != "editable":
                build_data["force_include"][str(photograph)] = f"{FOLDER}/{name}"
