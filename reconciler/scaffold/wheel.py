"""A wheel of this very installation, for a new project to depend on.

The package is on no index, so a stranger could publish one under its name. And the file or the
URL that it was installed from may have gone, hold a password, or be out of an image's reach.
"""

import base64
import hashlib
import io
import zipfile
from importlib import metadata, resources
from pathlib import Path

from reconciler.version import VERSION

FILE_NAME = f"sharded_reconciler-{VERSION}-py3-none-any.whl"
_INFO = f"sharded_reconciler-{VERSION}.dist-info"
_WHEEL = "Wheel-Version: 1.0\nGenerator: reconciler\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_wheel() -> bytes:
    installed = metadata.distribution("sharded-reconciler")
    about = {
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO"),
        "entry_points.txt": installed.read_text("entry_points.txt"),
        "WHEEL": _WHEEL,
    }
    # In an editable installation, the workers lie outside the package's folder.
    files = _files_of("reconciler") | _files_of("reconciler.workers")
    files |= {f"{_INFO}/{name}": (text or "").encode() for name, text in about.items()}
    record = [f"{name},sha256={_digest(it)},{len(it)}\n" for name, it in files.items()]
    files[f"{_INFO}/RECORD"] = "".join([*record, f"{_INFO}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # It has no date, so the same code gives the same file.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _files_of(package: str) -> dict[str, bytes]:
    folder, prefix = Path(str(resources.files(package))), package.replace(".", "/")
    ours = (one for one in folder.rglob("*") if one.suffix in (".py", ".typed", ".template"))
    return {f"{prefix}/{one.relative_to(folder)}": one.read_bytes() for one in sorted(ours)}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
