"""Check that each Site's port is open, and report at once when an outside source says so.

    cd examples/uptime
    INBOX=/tmp/sites reconciler run uptime.py --local --apply manifests

In another terminal, with the kubectl that this prints:

    kubectl get sites
    mkdir -p /tmp/sites/default && touch /tmp/sites/default/shop
    kubectl get sites
"""

import asyncio
import os
from datetime import UTC, datetime
from pathlib import Path

from reconciler import AsyncContext, Column, Context, Operator, Resource, Struct, custom_resource


class SiteSpec(Struct):
    host: str
    port: int
    seconds: float = 5
    """Between two checks."""


class SiteStatus(Struct):
    up: bool | None = None
    deployed: datetime | None = None


@custom_resource(
    group="uptime.example.com",
    version="v1",
    columns=[Column("Up", ".status.up"), Column("Deployed", ".status.deployed")],
)
class Site(Resource):
    spec: SiteSpec
    status: SiteStatus | None = None


app = Operator("uptime")


def inbox() -> Path:
    """It stands for a queue. Whoever deploys a site touches the file NAMESPACE/NAME in it."""
    return Path(os.environ.get("INBOX", "inbox"))


@app.daemon(Site)
async def monitor(site: Site, ctx: AsyncContext) -> None:
    while True:  # It is cancelled when the Site changes or goes.
        ctx.set_status(SiteStatus(up=await is_open(site.spec.host, site.spec.port)))
        await asyncio.sleep(site.spec.seconds)


@app.task(each_replica=True)
def deployments(ctx: Context) -> None:
    seen: dict[Path, float] = {}
    while not ctx.stopping.wait(0.5):
        earlier, seen = seen, {file: file.stat().st_mtime for file in inbox().glob("*/*")}
        for file, _ in seen.items() - earlier.items():
            ctx.enqueue("note_deployment", f"{file.parent.name}/{file.name}")


@app.reconcile(Site, on="generation")
def note_deployment(site: Site, ctx: Context) -> None:
    # The task only wakes the key. The state is read here, so a lost wake costs only time.
    if (file := inbox() / ctx.key).exists():
        ctx.set_status(SiteStatus(deployed=datetime.fromtimestamp(int(file.stat().st_mtime), UTC)))


async def is_open(host: str, port: int) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), timeout=2)
    except OSError:
        return False
    writer.close()
    return True
