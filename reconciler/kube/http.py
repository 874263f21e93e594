"""Requests, answers, their errors and the retry policy. No I/O: both clients build on this."""

import random
import re
from collections.abc import Sequence
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import urlencode

import msgspec

from reconciler.errors import ApiError, Conflict, Ending, NotFound, UnknownFields
from reconciler.kube.redact import without_secret_values
from reconciler.text import some

MAX_MESSAGE_LENGTH = 2000
MAX_FAILURE_RETRIES = 4  # Few, because the queue retries the whole run after that.
MAX_THROTTLE_RETRIES = 10
FIRST_RETRY_DELAY = 0.1
MAX_RETRY_DELAY = 2.0
# Priority and Fairness may queue a request for 15 s before it serves it or answers 429.
BUSY_SERVER_TIMEOUT = 20.0
_NOT_SERVED = ("the server could not find the requested resource", "404 page not found")
_REASONS = {status.value: status.phrase.replace(" ", "") for status in HTTPStatus}


class Request(msgspec.Struct, frozen=True):
    method: str
    path: str  # Already escaped.
    query: dict[str, str] = {}
    body: bytes | None = None
    content_type: str = "application/json"
    accept: str = "application/json"
    repeatable: bool = False  # Applying it twice does no harm.
    timeout: float = 30  # For all attempts together.
    max_bytes: int | None = None  # The async client reads no more of a successful answer.

    @property
    def target(self) -> str:
        return f"{self.path}?{_encoded(tuple(self.query.items()))}" if self.query else self.path

    def __repr__(self) -> str:
        return f"Request({self.method} {self.target})"  # The body may be a Secret.


def _encoded(query: tuple[tuple[str, str], ...]) -> str:
    # Every write has one of a few queries. A list's may be long, and never come again.
    return _encoded_for_write(query) if query[0][0] == "fieldManager" else urlencode(query)


_encoded_for_write = lru_cache(maxsize=16)(urlencode)


class Response(msgspec.Struct, frozen=True):
    status: int
    body: bytes
    retry_after: float | None = None
    repeated: bool = False  # An earlier attempt may have been applied.
    warnings: Sequence[str] = ()  # The Warning headers.
    too_large: bool = False  # For the request's `max_bytes`, so the body is left out.

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def raise_for_status(self, request: Request) -> None:
        if not self.ok:
            raise error_from(request, self)

    def __repr__(self) -> str:
        return f"Response({self.status}, {len(self.body)} bytes)"


class NoAnswer(ApiError):
    """The connection failed. `sent` is false only when the request certainly never left."""

    def __init__(self, message: str, sent: bool = True) -> None:
        super().__init__(0, "NoAnswer", message)
        self.args = (message,)
        self.sent = sent


class ProxyRefusal(OSError):
    """The proxy answered, but would not open a tunnel."""


def parse_retry_after(header: str | None) -> float | None:
    """Whole seconds, the only form that the API server sends."""
    return float(header) if header and header.isdecimal() else None


class Retries:
    """Decides, for one request, whether to try again and when."""

    def __init__(self, request: Request, *, now: float, enabled: bool = True) -> None:
        self.deadline = now + request.timeout
        self._enabled = enabled
        self._harmless = request.repeatable or request.method == "GET"
        self._failures = 0
        self._throttles = 0
        self._rejections = 0
        self._maybe_applied = False

    def wants_credentials(self, outcome: Response | NoAnswer) -> bool:
        """Ask before `delay_after`. True even with retries off, for the next request's sake."""
        return outcome.status == 401 and not self._rejections

    def delay_after(
        self, outcome: Response | NoAnswer, *, now: float, renewed: bool = False
    ) -> float | None:
        """Seconds to wait before the next attempt, or None if this outcome is final.

        With `renewed` credentials, a 401 is tried again even with retries off.
        """
        is_allowed = self._enabled or (renewed and outcome.status == 401)
        delay = self._delay(outcome) if is_allowed else None
        if delay is None or now + delay >= self.deadline:
            return None
        self._maybe_applied |= _may_have_applied(outcome)
        return delay

    def conclude(self, outcome: Response | NoAnswer) -> Response:
        """Return or raise the last outcome, marked with what earlier attempts may have done."""
        if isinstance(outcome, NoAnswer):
            outcome.sent |= self._maybe_applied
            raise outcome
        return msgspec.structs.replace(outcome, repeated=True) if self._maybe_applied else outcome

    def _delay(self, outcome: Response | NoAnswer) -> float | None:
        if outcome.status == 401:
            self._rejections += 1
            return 0 if self._rejections == 1 else None
        if outcome.status == 429:
            self._throttles += 1
            return _backoff(outcome, self._throttles, MAX_THROTTLE_RETRIES)
        if 0 < outcome.status < 500 or (_may_have_applied(outcome) and not self._harmless):
            return None
        self._failures += 1
        return _backoff(outcome, self._failures, MAX_FAILURE_RETRIES)


def _may_have_applied(outcome: Response | NoAnswer) -> bool:
    return outcome.sent if isinstance(outcome, NoAnswer) else outcome.status >= 500


def _backoff(outcome: Response | NoAnswer, retry: int, limit: int) -> float | None:
    if retry > limit:
        return None
    if outcome.retry_after is not None:
        return outcome.retry_after
    return min(FIRST_RETRY_DELAY * 2.0 ** (retry - 1), MAX_RETRY_DELAY) * random.uniform(0.75, 1.25)


class _StatusText(msgspec.Struct):
    """Decoded alone, since a proxy's error may have the other fields in another shape."""

    reason: str = ""
    message: str = ""


class StatusCause(_StatusText):
    field: str = ""


class StatusDetails(msgspec.Struct, rename="camel"):
    causes: list[StatusCause] = []
    retry_after_seconds: float | None = None


class ApiStatus(msgspec.Struct):
    """The `Status` object that the server sends for a failure."""

    code: int = 500
    details: StatusDetails | None = None


def error_from(request: Request, response: Response) -> ApiError:
    try:
        status = msgspec.json.decode(response.body, type=_StatusText)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        status = _StatusText(message=response.body.decode(errors="replace"))
    if response.status in (400, 422) and (fields := _unknown_fields(status.message)):
        return unknown_fields_error(response.status, fields)
    # Hide before shortening, or a value that is cut in two would not be recognised.
    message = " ".join(without_secret_values(status.message, request.path, request.body).split())
    if len(message) > MAX_MESSAGE_LENGTH:
        half = MAX_MESSAGE_LENGTH // 2  # The cause often follows a long quotation.
        message = f"{message[:half]} ... {message[-half:]}"
    message = message or f"{request.method} {request.path} failed"
    if advice := _advice(request, response.status, message):
        message = f"{message.rstrip('.')}. {advice}"
    error_type = {404: NotFound, 409: Conflict}.get(response.status, ApiError)
    if response.status == 403 and b'"reason":"NamespaceTerminating"' in response.body:
        error_type = Ending
    reason = status.reason[:100] or _REASONS.get(response.status, "Unknown")
    error = error_type(response.status, reason, message)
    error.retry_after = response.retry_after
    return error


def causes_in(response: Response) -> list[StatusCause]:
    try:
        details = msgspec.json.decode(response.body, type=ApiStatus).details
    except ValueError:
        return []
    return details.causes if details else []


def is_of_ending_kind(error: ApiError) -> bool:
    """Whether the request's kind is not served, or its CRD is being deleted."""
    is_unserved = error.status == 404 and error.message.startswith(_NOT_SERVED)
    return is_unserved or "while custom resource definition is terminating" in error.message


def unknown_fields_error(status: int, fields: Sequence[str]) -> UnknownFields:
    message = (
        f"The server knows no field {some([name[:200] for name in fields])} of this kind, so its "
        "value would be lost. Use the name on the wire, or add the field to the kind's schema"
    )
    return UnknownFields(status, "UnknownField", message, fields)


def _unknown_fields(message: str) -> list[str]:
    """The complaints come last, after a quotation of the object that may hold anything."""
    _, is_strict, complaints = message.rpartition("strict decoding error: ")
    return re.findall(r'unknown field "((?:[^"\\]|\\.)*)"', complaints) if is_strict else []


def warnings_from(request: Request, response: Response) -> list[str]:
    quoted = re.findall(r'299 \S+ "((?:[^"\\]|\\.)*)"', ",".join(response.warnings))
    texts = (re.sub(r"\\(.)", r"\1", text) for text in quoted)
    hidden = (without_secret_values(text, request.path, request.body) for text in texts)
    return [text[:MAX_MESSAGE_LENGTH] for text in hidden]


_RBAC_DENIAL = re.compile(r'cannot (\S+) resource "([^"]+)" in API group "([^"]*)"')
_ADMISSION_DENIAL = re.compile(r"is forbidden: |denied the request")
_RESOURCE_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/[^/]+(?:/namespaces/[^/]+(?!/(?:status|finalize)$))?"
    r"/(?P<plural>[^/]+)(?P<name>/[^/]+)?(?P<subresource>/.+)?"
)


def _advice(request: Request, status: int, message: str) -> str | None:
    if status == 401:
        return (
            "The server rejected the credentials: check that the token or client certificate "
            "has not expired and belongs to this cluster"
        )
    if status == 403 and "cannot set blockOwnerDeletion if" in message:
        return 'Grant "update" on the owner\'s "finalizers", as `reconciler manifests` does'
    if status == 403 and "cannot set an ownerRef" in message:
        return 'Grant "delete" on this kind, as owns= does'
    if status == 403 and (permission := _missing_permission(request, message)):
        return f"Grant {permission} to this user, with a Role or ClusterRole and its binding"
    if "convert CR to an invalid group/version" in message:
        return "Its managedFields name a version that is gone, which `reconciler migrate` mends"
    if status == 407:
        return "Check the user and password in the proxy's URL"
    if 300 <= status < 400:
        return "Redirects are not followed: check the server's address in the kubeconfig"
    return None


def _missing_permission(request: Request, message: str) -> str | None:
    if denial := _RBAC_DENIAL.search(message):
        verb, resource, group = denial.groups()
        plural, slash, subresource = resource.partition("/")
        return _permission(verb, plural, group, slash + subresource)
    if _ADMISSION_DENIAL.search(message):
        return None  # A quota, a policy or a terminating namespace: no role would help.
    path = _RESOURCE_PATH.fullmatch(request.path)
    if path is None:
        return f'"{request.method.lower()}" on the path {request.path}'
    verb = {"POST": "create", "PUT": "update"}.get(request.method, request.method.lower())
    if verb == "get" and not path["name"]:
        verb = "watch" if "watch" in request.query else "list"
    return _permission(verb, path["plural"], path["group"], path["subresource"] or "")


def _permission(verb: str, plural: str, group: str | None, subresource: str) -> str:
    return f'"{verb}" on "{plural}{"." + group if group else ""}{subresource}"'
