"""The official client, on the runtime's rotating credentials."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from reconciler.kube.access import Access
from reconciler.kube.route import SOCKET_OPTIONS, USER_AGENT, Address

if TYPE_CHECKING:
    from kubernetes.client import ApiClient, Configuration


def make_api_client(current_access: Callable[[], Access]) -> ApiClient:
    # Here, because it costs a worker 0.6 s and 34 MiB.
    from kubernetes.client import ApiClient, Configuration
    from kubernetes.client.rest import RESTClientObject

    def renew_token(settings: Configuration) -> None:
        """Keeps even a copy of the configuration fresh."""
        _set_token(settings, current_access())

    class RotatingApiClient(ApiClient):
        def __init__(self) -> None:
            self._access = current_access()
            self._swap_lock = threading.Lock()
            settings = Configuration()
            _configure(settings, self._access)
            settings.refresh_api_key_hook = renew_token  # type: ignore[assignment]
            super().__init__(settings)
            self.user_agent = USER_AGENT

        def update_params_for_auth(self, *args: Any, **kwargs: Any) -> None:
            self._catch_up()  # Every generated method comes by here, `kubernetes.stream` too.
            super().update_params_for_auth(*args, **kwargs)

        def _catch_up(self) -> None:
            with self._swap_lock:
                access = current_access()
                if access == self._access:
                    return
                _configure(self.configuration, access)
                old = msgspec.structs.replace(self._access, authorization=access.authorization)
                if access != old:  # Open connections still speak for the old certificate.
                    self.rest_client = RESTClientObject(self.configuration)
                self._access = access

    return RotatingApiClient()


def _set_token(settings: Configuration, access: Access) -> None:
    settings.api_key = {"BearerToken": access.authorization} if access.authorization else {}


def _configure(settings: Configuration, access: Access) -> None:
    proxy = Address(access.proxy) if access.proxy else None
    settings.host = access.server
    _set_token(settings, access)
    settings.ssl_ca_cert = access.ca_file
    settings.cert_file = access.cert_file
    settings.key_file = access.key_file
    settings.verify_ssl = access.verify_tls
    settings.tls_server_name = access.tls_server_name
    settings.socket_options = SOCKET_OPTIONS
    # The login has already weighed the environment's proxy variables.
    settings.proxy = proxy.origin if proxy else None
    settings.no_proxy = ""
    settings.proxy_headers = (
        {"Proxy-Authorization": proxy.authorization} if proxy and proxy.authorization else None
    )
