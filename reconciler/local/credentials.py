"""The keys and kubeconfigs of a local control plane."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from reconciler.errors import SetupError

# Our own configuration, because the system's differs between OpenSSL and LibreSSL, or is absent.
_CLIENT_CERTIFICATE = """\
[req]
prompt = no
distinguished_name = subject
x509_extensions = extensions
[subject]
O = system:masters
CN = certificate-admin
[extensions]
basicConstraints = critical, CA:TRUE
keyUsage = digitalSignature, keyCertSign
extendedKeyUsage = clientAuth
"""


def write_keys(directory: Path, *, openssl: Path, token: str) -> None:
    """Write `tokens`, `sa.key`, `client.key`, and `client.crt`, which is its own authority."""
    (directory / "tokens").write_text(f'{token},admin,1,"system:masters"\n')
    (directory / "client.cnf").write_text(_CLIENT_CERTIFICATE)
    for arguments in (
        "ecparam -name prime256v1 -genkey -noout -out sa.key",
        "ecparam -name prime256v1 -genkey -noout -out client.key",
        "req -x509 -new -sha256 -days 365 -config client.cnf -key client.key -out client.crt",
    ):
        result = subprocess.run(
            [openssl, *arguments.split()], cwd=directory, capture_output=True, text=True
        )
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
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(config, file, indent=2)
    return path
