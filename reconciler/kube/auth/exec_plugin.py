"""Runs a kubeconfig's exec plugin as client-go does. Only the login process imports this.

The runner in `kubernetes` reads only JSON in the locale's encoding, and importing it would delay
each renewal by more than most plugins take.
"""

import base64
import json
import os
import shutil
import subprocess
import tempfile
from datetime import datetime

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.auth.grant import CredentialSource, Grant
from reconciler.kube.auth.kubeconfig import KubeCluster, Plugin
from reconciler.kube.documents.reader import Malformed, read_documents
from reconciler.kube.redact import HIDDEN
from reconciler.text import printable

_MAX_EXCERPT_LENGTH = 400
_SHORTEST_SECRET = 8
_EXTENSION_FOR_PLUGINS = "client.authentication.k8s.io/exec"


class _Credential(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Credential


def with_plugin_credential(grant: Grant, plugin: Plugin, cluster: KubeCluster) -> Grant:
    spec: dict[str, object] = {"interactive": False}
    if plugin.provide_cluster_info:
        spec["cluster"] = _as_plugins_see_it(cluster, grant)
    credential = _credential_in(_run(plugin, spec), plugin)

    def source(label: str, text: str | None) -> CredentialSource | None:
        return CredentialSource(f"exec plugin's {label}", data=text.encode()) if text else None

    expiry = credential.expiration_timestamp
    return msgspec.structs.replace(
        grant,
        token=source("token", credential.token),
        certificate=source("certificate", credential.client_certificate_data),
        key=source("key", credential.client_key_data),
        # A plugin in Go prints the year 1 for a time that was never set.
        expires_at=expiry.timestamp() if expiry and expiry.year > 1 else None,
    )


def _as_plugins_see_it(cluster: KubeCluster, grant: Grant) -> dict[str, object]:
    authority = base64.b64encode(grant.authority.read() + b"\n").decode() if grant.authority else ""
    shown = msgspec.structs.replace(
        cluster, certificate_authority="", certificate_authority_data=authority, extensions=[]
    )
    seen: dict[str, object] = msgspec.to_builtins(shown)
    for entry in cluster.extensions:
        if isinstance(entry, dict) and entry.get("name") == _EXTENSION_FOR_PLUGINS:
            seen["config"] = entry.get("extension")
    return seen


def _run(plugin: Plugin, spec: dict[str, object]) -> bytes:
    name = _name(plugin)
    if plugin.interactive_mode == "Always":
        raise SetupError(
            f"{name} needs a terminal, which an operator does not have. "
            "Log in with kubectl first, and set its interactiveMode to IfAvailable."
        )
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    settings = {variable.name: variable.value for variable in plugin.env}
    # A file, since a pipe stays open for as long as a browser or an agent that the plugin starts.
    with tempfile.TemporaryFile() as errors:
        try:
            result = subprocess.run(
                [plugin.command, *(argument or "" for argument in plugin.args)],
                executable=shutil.which(plugin.command),  # By our PATH, even if `env` sets another.
                env=os.environ | settings | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        except FileNotFoundError:
            cure = " ".join(plugin.install_hint.split()) or "Install it, or correct its path."
            raise SetupError(f"{name} was not found. {cure}") from None
        except OSError as error:
            raise SetupError(
                f"{name} cannot be run ({error.strerror}). Check that it is an executable program."
            ) from None
        if result.returncode:
            errors.seek(0)
            text = f"process returned {result.returncode}. {errors.read().decode(errors='replace')}"
            raise SetupError(
                f"{name} failed ({_error_excerpt(text, plugin)}). Log in again, or run it by hand."
            )
    return result.stdout


def _credential_in(output: bytes, plugin: Plugin) -> _Credential:
    name = _name(plugin)
    try:
        answer = msgspec.convert(next(read_documents(output, typed_keys=()), None), _ExecCredential)
    except (Malformed, msgspec.ValidationError):
        raise SetupError(f"{name} did not print an ExecCredential. Run it by hand.") from None
    if answer.api_version != plugin.api_version:
        raise SetupError(
            f"{name} answered in {answer.api_version!r}, not in {plugin.api_version!r}. "
            "Correct its apiVersion in the kubeconfig."
        )
    credential = answer.status
    has_certificate = credential.client_certificate_data and credential.client_key_data
    if not (credential.token or has_certificate):
        raise SetupError(
            f"{name} gave neither a token nor a certificate with its key. "
            "Run it by hand to see why."
        )
    return credential


def _name(plugin: Plugin) -> str:
    return f"The exec plugin {printable(plugin.command)}"


def _error_excerpt(text: str, plugin: Plugin) -> str:
    """The end of it, less the settings that may be passwords."""
    for variable in plugin.env:
        if len(variable.value) >= _SHORTEST_SECRET:
            text = text.replace(variable.value, HIDDEN)
    text = printable(" ".join(text.split()).removesuffix("."))
    return text if len(text) <= _MAX_EXCERPT_LENGTH else f"...{text[-_MAX_EXCERPT_LENGTH:]}"
