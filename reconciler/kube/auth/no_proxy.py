"""Which servers are reached without the environment's proxy, by the rules of Go's `net/http`."""

import ipaddress
import re

from reconciler.kube.endpoint import Address

_HOST_AND_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([0-9]*)")


def is_exempt(server: Address, no_proxy: str) -> bool:
    entries = [entry.strip() for entry in no_proxy.lower().split(",")]
    address = _ip_address(server.host)
    if "*" in entries or server.host == "localhost" or (address and address.is_loopback):
        return True
    return any(_covers(entry, server) for entry in entries)


def _covers(entry: str, server: Address) -> bool:
    if match := _HOST_AND_PORT.fullmatch(entry):
        if match[3] not in ("", str(server.port)):
            return False
        entry = match[1] or match[2] or ""
    if address := _ip_address(server.host):
        try:
            return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
        except ValueError:
            return False
    if entry.startswith((".", "*.")):  # Only the hosts below the domain, not the domain itself.
        return server.host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{server.host}".endswith(f".{entry}")


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
