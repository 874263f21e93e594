"""The typical operator on kopf, which has no cache and no apply.

Indexes stand in for the cache, and a child is written only if it differs there. A timer stands in
for the resync. Unlike the other two, it does not wake an owner when its child changes.
"""

import ssl
import time
from typing import Any

import aiohttp
import kopf

from harness.benchmark.operators.children import children_of
from harness.benchmark.operators.work import NAMESPACE, RESYNC, work

SAMPLES = ("benchmark.example.com", "v1", "samples")
# The timer is always declared, or kopf would take its finalizer off every object at a restart.
INTERVAL = RESYNC or 3600


@kopf.on.startup()
async def configure(settings: Any, memo: Any, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    login = kopf.login_with_kubeconfig(settings=settings)
    tls = ssl.create_default_context(cafile=login.ca_path)
    memo.session = aiohttp.ClientSession(
        login.server,
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {login.token}"},
        raise_for_status=True,
    )


@kopf.index("", "v1", "secrets")
async def secrets(name: str, body: Any, **_: Any) -> dict[str, Any]:
    return {name: body["data"]}


@kopf.index("", "v1", "configmaps")
async def config_maps(name: str, body: Any, **_: Any) -> dict[str, Any]:
    return {name: (body["metadata"].get("labels"), body["data"])}


@kopf.on.event(*SAMPLES)
@kopf.timer(*SAMPLES, id="resync", interval=INTERVAL, initial_delay=INTERVAL)
async def sample(
    body: Any, patch: Any, memo: Any, secrets: Any, config_maps: Any, **_: Any
) -> None:
    spec, metadata = body["spec"], body["metadata"]
    [login], [(_labels, common)] = secrets["login"], config_maps["common"]
    for child in children_of(metadata["name"], spec, login, common):
        name = child["metadata"]["name"]
        if (child["metadata"]["labels"], child["data"]) not in config_maps.get(name, ()):
            kopf.append_owner_reference(child, owner=body)
            await _apply(memo.session, name, child)
    conditions = body.get("status", {}).get("conditions", [{}])
    if conditions[0].get("observedGeneration") != metadata["generation"]:
        since = conditions[0].get("lastTransitionTime") or time.strftime("%Y-%m-%dT%H:%M:%SZ")
        ready = {"type": "Ready", "status": "True", "reason": "Applied", "message": ""}
        stamps = {"observedGeneration": metadata["generation"], "lastTransitionTime": since}
        patch.status["conditions"] = [ready | stamps]
    work(spec["index"], spec["revision"])


async def _apply(session: aiohttp.ClientSession, name: str, child: dict[str, Any]) -> None:
    url = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{name}?fieldManager=kopf&force=true"
    headers = {"Content-Type": "application/apply-patch+yaml"}
    async with session.patch(url, json=child, headers=headers) as response:
        await response.read()
