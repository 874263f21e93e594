"""The official client, on the runtime's rotating credentials."""

from __future__ import annotations

import ssl
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from reconciler.kube.access import Access
from reconciler.kube.endpoint import SOCKET_OPTIONS, USER_AGENT, Address, tls_context

if TYPE_CHECKING:
    from kubernetes.client import ApiClient, Configuration
    from kubernetes.client.rest import RESTClientObject


class Observer(Protocol):
    """Stands between the client and the server, in the thread that makes a call."""

    def call(self, method: str, url: str, body: object, send: Callable[[str], Any]) -> Any:
        """It returns the response, which `send(url)` fetches."""

    def read(self, body: bytes) -> None: ...


def make_api_client(
    current_access: Callable[[], Access],
    renew: Callable[[Access], object] = lambda rejected: None,
    observer: Observer | None = None,
) -> ApiClient:
    """`renew` is called after a 401, and returns once `current_access` has the best there is."""
    # Here, because it costs a worker 0.6 s and 34 MiB.
    from kubernetes.client import ApiClient, Configuration
    from kubernetes.client.rest import RESTResponse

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
            self.rest_client = _connect(settings, self._access)

        def call_api(
            self,
            method: str,
            url: str,
            header_params: Any = None,
            body: Any = None,
            *args: Any,
            **kwargs: Any,
        ) -> RESTResponse:
            def send(url: str) -> RESTResponse:
                return self._call(method, url, header_params, body, *args, **kwargs)

            return observer.call(method, url, body, send) if observer else send(url)

        def response_deserialize(self, response_data: Any, *args: Any, **kwargs: Any) -> Any:
            if observer and isinstance(response_data.data, bytes):
                observer.read(response_data.data)
            return super().response_deserialize(response_data, *args, **kwargs)

        def _call(
            self, method: str, url: str, header_params: Any, *args: Any, **kwargs: Any
        ) -> RESTResponse:
            access, headers = self._access, dict(header_params or {})
            response = super().call_api(method, url, dict(headers), *args, **kwargs)
            # A call with a token of its own must not be repeated with ours.
            if response.status != 401 or headers.pop("authorization", None) != access.authorization:
                return response
            renew(access)
            self._catch_up()
            if self._access == access:
                return response
            response.read()  # type: ignore[no-untyped-call]  # This frees its connection.
            if self._access.authorization:
                headers["authorization"] = self._access.authorization
            return super().call_api(method, url, headers, *args, **kwargs)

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
                    self.rest_client = _connect(self.configuration, access)
                self._access = access

    return RotatingApiClient()


def _connect(settings: Configuration, access: Access) -> RESTClientObject:
    """With our own TLS settings: from Python 3.13, urllib3's refuse many clusters' CAs."""
    from kubernetes.client.rest import RESTClientObject

    client = RESTClientObject(settings)
    client.pool_manager.connection_pool_kw.update(
        ssl_context=tls_context(access), ca_certs=None, cert_file=None, key_file=None
    )
    return client


def _set_token(settings: Configuration, access: Access) -> None:
    settings.api_key = {"BearerToken": access.authorization} if access.authorization else {}


def _configure(settings: Configuration, access: Access) -> None:
    proxy = Address(access.proxy) if access.proxy else None
    settings.host = access.server
    _set_token(settings, access)
    # Without a file, `kubernetes.stream` would trust certifi's authorities, not the system's.
    settings.ssl_ca_cert = access.ca_file or ssl.get_default_verify_paths().cafile
    settings.cert_file = access.cert_file
    settings.key_file = access.key_file
    settings.verify_ssl = access.verify_tls
    settings.tls_server_name = access.tls_server_name
    settings.socket_options = SOCKET_OPTIONS
    # The login has already weighed the environment's proxy variables.
    settings.proxy = proxy.origin if proxy else None
    settings.no_proxy = ""
    settings.proxy_ssl_context = tls_context(access) if proxy and proxy.secure else None
    # `kubernetes.stream` finds only the name in lower case. It speaks no TLS to a proxy, so it must
    # not find the password of one that expects TLS.
    header = "Proxy-Authorization" if proxy and proxy.secure else "proxy-authorization"
    password = proxy.authorization if proxy else None
    settings.proxy_headers = {header: password} if password else None
