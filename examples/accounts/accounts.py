"""Keep a row for each Account in its SQLite database, over one connection for each database.

    cd examples/accounts
    DATABASES=/tmp reconciler run accounts.py --local --workers 2 --apply manifests

All the Accounts of a database form a group. So they run in one worker, one at a time, and need
neither a lock nor a second connection.
"""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from reconciler import Context, Operator, Resource, Rule, Struct, custom_resource


class AccountSpec(Struct):
    database: Annotated[
        str, Meta(pattern="(?a)^[a-z]+$", max_length=63), Rule("self == oldSelf", "is fixed")
    ]
    role: str = "reader"


@custom_resource(group="accounts.example.com", version="v1")
class Account(Resource):
    spec: AccountSpec


app = Operator("accounts")


@app.lifespan
def connections() -> Iterator[dict[str, sqlite3.Connection]]:
    opened: dict[str, sqlite3.Connection] = {}
    yield opened
    for connection in opened.values():
        connection.close()


def connection_for(account: Account, ctx: Context) -> sqlite3.Connection:
    """Opened on first use, since a group may come to this worker at any time."""
    opened: dict[str, sqlite3.Connection] = ctx.state
    name = f"{account.metadata.namespace}.{account.spec.database}.sqlite"
    if name not in opened:
        path = Path(os.environ.get("DATABASES", "."), name)
        opened[name] = sqlite3.connect(path, check_same_thread=False)
        opened[name].execute("CREATE TABLE IF NOT EXISTS accounts (name PRIMARY KEY, role)")
        ctx.log.info("Connected to %s.", path)
    return opened[name]


def remove(account: Account, ctx: Context) -> None:
    with connection_for(account, ctx) as database:
        database.execute("DELETE FROM accounts WHERE name = ?", [account.metadata.name])


@app.reconcile(Account, group="spec.database", finalize=remove)
def account(account: Account, ctx: Context) -> None:
    with connection_for(account, ctx) as database:
        row = [account.metadata.name, account.spec.role]
        database.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?)", row)
