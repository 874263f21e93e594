"""Runs a kubeconfig's exec plugin. Only the login process imports this."""

# kubernetes.config has no annotations.
# mypy: allow-untyped-calls

import base64
from datetime import datetime

import msgspec
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from reconciler.errors import SetupError
from reconciler.kube.grant import Grant, Source
from reconciler.kube.kubeconfig import Cluster, Plugin
from reconciler.kube.redact import HIDDEN

_MAX_COMPLAINT_LENGTH = 400
_SHORTEST_SECRET = 8


class _Credential(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


def with_plugin_credential(grant: Grant, plugin: Plugin, cluster: Cluster) -> Grant:
    credential = _run(plugin, _as_plugins_see_it(cluster, grant))
    has_certificate = credential.client_certificate_data and credential.client_key_data
    if not (credential.token or has_certificate):
        raise SetupError(
            f"The exec plugin {plugin.command} gave neither a token nor a certificate with its "
            "key. Run it by hand to see why."
        )

    def source(label: str, text: str | None) -> Source | None:
        return Source(f"exec plugin's {label}", data=text.encode()) if text else None

    expiry = credential.expiration_timestamp
    return msgspec.structs.replace(
        grant,
        token=source("token", credential.token),
        certificate=source("certificate", credential.client_certificate_data),
        key=source("key", credential.client_key_data),
        expires_at=expiry.timestamp() if expiry else None,
    )


def _as_plugins_see_it(cluster: Cluster, grant: Grant) -> Cluster:
    authority = base64.b64encode(grant.authority.read()).decode() if grant.authority else ""
    return msgspec.structs.replace(
        cluster, certificate_authority="", certificate_authority_data=authority
    )


def _run(plugin: Plugin, cluster: Cluster) -> _Credential:
    name = f"The exec plugin {plugin.command}"
    if plugin.interactive_mode == "Always":
        raise SetupError(
            f"{name} needs a terminal, which an operator does not have. "
            "Log in with kubectl first, and set its interactiveMode to IfAvailable."
        )
    # Not through KubeConfigLoader, which logs a plugin's failure and goes on as nobody.
    provider = ExecProvider(
        ConfigNode("exec", msgspec.to_builtins(plugin)),
        cwd=None,
        cluster=ConfigNode("cluster", msgspec.to_builtins(cluster)),
    )
    try:
        return msgspec.convert(provider.run(), _Credential)
    except FileNotFoundError:
        cure = " ".join(plugin.install_hint.split()) or "Install it, or correct its path."
        raise SetupError(f"{name} was not found. {cure}") from None
    except OSError as error:
        raise SetupError(
            f"{name} cannot be run ({error.strerror}). Check that it is an executable program."
        ) from None
    except ConfigException as error:
        raise SetupError(
            f"{name} failed ({_complaint(error, plugin)}). Log in again, or run it by hand."
        ) from None
    except (ValueError, TypeError):
        raise SetupError(f"{name} did not print an ExecCredential. Run it by hand.") from None


def _complaint(error: Exception, plugin: Plugin) -> str:
    """Its exit status and the end of its stderr, less the settings that may be passwords."""
    text = str(error).removeprefix("exec: ")
    for variable in plugin.env:
        if len(variable.value) >= _SHORTEST_SECRET:
            text = text.replace(variable.value, HIDDEN)
    text = " ".join(text.split())
    return text if len(text) <= _MAX_COMPLAINT_LENGTH else f"...{text[-_MAX_COMPLAINT_LENGTH:]}"
