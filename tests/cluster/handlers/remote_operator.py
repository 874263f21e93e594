"""An operator whose handlers lend their context to a test, one call at a time."""

import asyncio
import inspect
import os
from multiprocessing.connection import Client

from reconciler import Operator

app = Operator("remote")
CACHED = ["configmaps", "deployments.apps", "roles.rbac.authorization.k8s.io"]


def connect(obj):
    """Only the first run finds the socket."""
    try:
        connection = Client(obj["metadata"]["annotations"]["socket"])
    except (KeyError, OSError):
        return None
    connection.send((obj, os.getpid()))
    return connection


def blocking(obj, ctx):
    if connection := connect(obj):
        with connection:
            while call := connection.recv():
                name, args, options = call
                try:
                    connection.send(getattr(ctx, name)(*args, **options))
                except Exception as error:
                    connection.send(error)


async def awaiting(obj, ctx):
    if connection := connect(obj):
        with connection:
            while call := await asyncio.to_thread(connection.recv):
                name, args, options = call
                try:
                    result = getattr(ctx, name)(*args, **options)
                    connection.send(await result if inspect.isawaitable(result) else result)
                except Exception as error:
                    connection.send(error)


handler = {"sync": blocking, "async": awaiting}[os.environ["HANDLER_STYLE"]]
for kind in ("widgets", "gadgets", "regions"):
    app.reconcile(kind, name=kind, labels=f"remote={os.environ['LABEL']}", reads=CACHED)(handler)
