"""The libraries that we compare with. Each brings many packages, so it gets an environment of its own."""

import importlib.metadata
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / ".peer"
PEERS = {
    "imagecorruptions": ["imagecorruptions-imaug==1.1.5"],
    "torch-uncertainty": ["torch-uncertainty==0.13.0", "torch-uncertainty-assets", "kornia", "lightning<2.7", "timm"],
}


def peer_python(peer: str = "imagecorruptions", folder: Path = FOLDER) -> Path:
    """Return the Python of a peer's environment, which is made at its first use."""
    home = folder / peer
    python, paths = home / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"), {"base": home}
    if (home / "ready").exists():
        return python
    venv.create(home, with_pip=True)
    requirements = PEERS[peer]
    if peer == "torch-uncertainty":  # it shares this environment's torch, which is several gigabytes
        requirements = [*requirements, f"torch=={importlib.metadata.version('torch')}"]
        Path(sysconfig.get_path("purelib", "venv", paths), "shared.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--quiet", "--quiet", *requirements], check=True)
    (home / "ready").touch()
    return python
