"""`ctx.api_client` in a plan. It has no address and no credentials, so nothing can go past us."""

import json
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from kubernetes.client import ApiClient, Configuration
from kubernetes.client.rest import RESTResponse
from urllib3 import HTTPResponse

from reconciler.admin.planning.dry_run import DryRun, check_has_dry_run
from reconciler.kube.http import Request
from reconciler.kube.patches import JSON_PATCH
from reconciler.run.session import Session


class PlanningApiClient(ApiClient):
    def __init__(self, session: Session, dry_run: DryRun) -> None:
        settings = Configuration()
        settings.host = ""
        super().__init__(settings)
        self._session, self._dry_run = session, dry_run

    def update_params_for_auth(self, *args: Any, **kwargs: Any) -> None:
        check_has_dry_run(args[3])  # `kubernetes.stream` comes by here, and not by `call_api`.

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
            response = self._dry_run.send(_request(method.upper(), url, header_params or {}, body))
            is_json = response.body.startswith(b"{")
            headers = {"Content-Type": "application/json" if is_json else "text/plain"}
            return RESTResponse(HTTPResponse(response.body, headers, response.status))

        answer: RESTResponse = self._session.call_client(method, url, body, send)
        return answer


def _request(method: str, url: str, headers: dict[str, str], body: Any) -> Request:
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    if "true" in (query.get("watch", "").lower(), query.get("follow", "").lower()):
        raise ValueError(
            "A plan changes nothing that could be waited for. Check ctx.dry_run first."
        )
    content_type = headers.get("Content-Type") or "application/json"
    if content_type == JSON_PATCH and not isinstance(body, list):  # As the client itself does.
        content_type = "application/strategic-merge-patch+json"
    text = body if isinstance(body, str | bytes | None) else json.dumps(body)
    encoded = text.encode() if isinstance(text, str) else text
    return Request(method, parts.path, query, encoded, content_type, accept="application/json, */*")
