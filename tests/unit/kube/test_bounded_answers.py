"""The async client reads no more of an answer than the request allows."""

import asyncio
import gzip

import pytest
from support.loopback import Scripted, answer, in_turn, stall

from reconciler.kube.async_client import AsyncClient
from reconciler.kube.http import Request

BODY = b"x" * 100_000


def send(act, max_bytes):
    async def ask(access):
        async with AsyncClient(access) as client:
            return await client.send(Request("GET", "/api", max_bytes=max_bytes), retry=False)

    with Scripted(act) as server:
        return asyncio.run(ask(server.access))


@pytest.mark.parametrize(
    "act",
    [
        in_turn(answer(body=BODY, Content_Length=10**9), stall),
        answer(body=gzip.compress(BODY), Content_Encoding="gzip"),
    ],
    ids=["unfinished", "compressed"],
)
def test_a_larger_answer_is_given_up(act):
    response = send(act, len(BODY) - 1)
    assert response.too_large and not response.body


@pytest.mark.parametrize(("status", "max_bytes"), [(200, len(BODY)), (403, 1)])
def test_an_answer_that_fits_and_any_error_are_whole(status, max_bytes):
    response = send(answer(status, BODY), max_bytes)
    assert (response.body, response.too_large) == (BODY, False)
