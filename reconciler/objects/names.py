"""Checks of the names that Kubernetes restricts."""

import re
from collections.abc import Iterable

from reconciler.objects.values import check_text, shown

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"


def check_namespace(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(_LABEL, name):
        raise ValueError(
            f"A namespace's name has at most 63 lowercase letters, digits and '-', "
            f"so it cannot be {shown(name)}."
        )
    return check_text("A namespace", name)


def check_namespaces(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise ValueError(f"Namespaces are given as a list. Write [{names!r}].")
    if not isinstance(names, Iterable):
        raise ValueError(f"Namespaces are given as a list of names, not {shown(names)}.")
    return sorted({check_namespace(name) for name in names})


def check_operator_name(name: object) -> str:
    # It is also the field manager, for which the server allows no more than 128 bytes.
    if not (isinstance(name, str) and len(name) <= 128 and re.fullmatch(_SUBDOMAIN, name)):
        raise ValueError(
            f"{name!r} cannot name an operator. Use a DNS subdomain of at most 128 characters, "
            "such as 'websites' or 'websites.example.com'."
        )
    return check_text("The operator's name", name)
