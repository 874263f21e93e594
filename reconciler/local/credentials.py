"""The keys and kubeconfigs of a local control plane."""

import base64
import contextlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from reconciler.errors import SetupError

_EXPORTED = [{"name": "sharded-reconciler", "extension": {"throwaway": True}}]


def write_keys(directory: Path, *, openssl: Path, token: str) -> None:
    """Write `tokens`, and `sa.key`, which signs the tokens of service accounts."""
    (directory / "tokens").write_text(f'{token},admin,1,"system:masters"\n')
    arguments = ["ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "sa.key"]
    result = subprocess.run([openssl, *arguments], cwd=directory, capture_output=True, text=True)
    if result.returncode != 0:
        raise SetupError(
            f"{openssl} could not make the local control plane's keys: "
            f"{result.stderr.strip()}\nCheck that `{openssl} version` works."
        )


def write_kubeconfig(
    path: Path, *, server: str, ca_file: Path, user: Mapping[str, object], namespace: str = ""
) -> Path:
    context = {"cluster": "local", "user": "local", "namespace": namespace or "default"}
    cluster = {"server": server, "certificate-authority": str(ca_file)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "local", "user": dict(user)}],
        "contexts": [{"name": "local", "context": context}],
        "current-context": "local",
    }
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(_as_json(config))
    return path


def claim_kubeconfig_path(path: Path) -> None:
    """Remove what an earlier control plane left there, but never anyone else's file."""
    try:
        if os.path.lexists(path):
            if not _was_exported(path):
                raise SetupError(f"{path} exists. Give --write-kubeconfig the path of a new file.")
            path.unlink()
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise SetupError(
            f"Cannot write {path}: {error.strerror}. Give --write-kubeconfig a writable folder."
        ) from None


@contextlib.contextmanager
def exported_kubeconfig(source: Path, path: Path) -> Iterator[None]:
    """A copy that needs no other file, and that a reader sees whole or not at all."""
    config = json.loads(source.read_bytes()) | {"extensions": _EXPORTED}
    cluster = config["clusters"][0]["cluster"]
    authority = Path(cluster.pop("certificate-authority")).read_bytes()
    cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(_as_json(config))
    os.replace(file.name, path)
    try:
        yield
    finally:
        if _was_exported(path):
            path.unlink()


def _as_json(config: Mapping[str, object]) -> bytes:
    """kubectl reads it as YAML, which forbids the pair of escapes that JSON has for an emoji."""
    text = json.dumps(config, indent=2, ensure_ascii=False)
    return re.sub("[\x7f-\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _was_exported(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["extensions"] == _EXPORTED)
    except (OSError, ValueError, KeyError, TypeError):
        return False
