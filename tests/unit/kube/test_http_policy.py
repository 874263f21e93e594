"""The retry policy, and the errors that answers become."""

import base64
import json

import pytest

from reconciler.errors import ApiError, Conflict, NotFound
from reconciler.kube.http import NoAnswer, Request, Response, Retries, error_from

GET, POST = Request("GET", "/api/v1/pods"), Request("POST", "/api/v1/pods")
LOST, UNSENT = NoAnswer("lost", sent=True), NoAnswer("refused", sent=False)


@pytest.mark.parametrize(
    ("sent", "outcome", "expected"),
    [
        (GET, Response(503, b""), 4),
        (GET, LOST, 4),
        (GET, Response(404, b""), 0),
        (GET, Response(401, b""), 1),
        (POST, Response(500, b""), 0),
        (POST, Response(503, b"", retry_after=1), 0),
        (POST, LOST, 0),
        (POST, UNSENT, 4),
        (POST, Response(429, b"", retry_after=1), 10),
        (POST, Response(429, b"", retry_after=12), 2),  # A third would pass the deadline.
        (Request("PATCH", "/", repeatable=True), Response(500, b""), 4),
    ],
)
def test_retries_are_safe_and_bounded(sent, outcome, expected):
    retries, now, count = Retries(sent, now=0), 0, 0
    while (delay := retries.delay_after(outcome, now=now)) is not None:
        now, count = now + delay, count + 1
    assert count == expected


def test_an_earlier_lost_attempt_makes_the_last_failure_count_as_sent():
    retries = Retries(Request("PUT", "/", repeatable=True), now=0)
    retries.delay_after(LOST, now=0)
    with pytest.raises(NoAnswer) as failure:
        retries.conclude(NoAnswer("refused", sent=False))
    assert failure.value.sent


@pytest.mark.parametrize(
    ("status", "body", "kind", "text"),
    [
        (404, b"404 page not found\n", NotFound, "404 page not found (404 NotFound)"),
        (409, b'{"reason":"AlreadyExists","message":"taken"}', Conflict, "(409 AlreadyExists)"),
        (502, b"\xff<html>" * 9999, ApiError, "(502 BadGateway)"),
        (599, b"", ApiError, "GET /api/v1/pods failed"),
        (403, b"no", ApiError, 'Grant "list" on "pods"'),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_any_body_makes_a_short_error(status, body, kind, text):
    error = error_from(GET, Response(status, body))
    assert type(error) is kind
    assert text in str(error) and len(str(error)) < 2100


def test_a_403_that_no_role_would_cure_suggests_none():
    body = b'{"message": "pods \\"a\\" is forbidden: exceeded quota"}'
    assert "Grant" not in error_from(POST, Response(403, body)).message


def test_a_webhook_that_quotes_a_decoded_value_does_not_reveal_it():
    body = json.dumps({"data": {"password": base64.b64encode(b"hunter2").decode()}}).encode()
    request = Request("POST", "/api/v1/namespaces/shop/secrets", body=body)
    error = error_from(request, Response(400, b'{"message": "password hunter2 is too weak"}'))
    assert error.message == "password (hidden) is too weak"
    assert "aHVudGVy" not in repr(request)
