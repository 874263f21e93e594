"""The lists that a plan has fetched. They stand in for the dispatcher's cache."""

import threading
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from reconciler.kube.http import Request, Response
from reconciler.kube.listwatch import Collection, Pager
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType
from reconciler.run.session import parser_for


class Listing:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries

    @cached_property
    def by_owner(self) -> dict[str, list[Entry]]:
        found: dict[str, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            found[(entry.controller() or {}).get("uid", "")].append(entry)
        return dict(found)


class SharedLists:
    """Without them, each of a thousand keys would list the children of all the others."""

    def __init__(self, send: Callable[[Request], Response]) -> None:
        self._send = send
        self._listings: dict[Collection, Listing] = {}
        self._lock = threading.Lock()

    def of(
        self, resource: ResourceType, namespace: str, labels: str = "", fields: str = ""
    ) -> Listing:
        collection = Collection(resource.path(namespace), labels, fields, False)
        with self._lock:
            if collection not in self._listings:
                self._listings[collection] = Listing(self._fetch(resource, collection))
            return self._listings[collection]

    def _fetch(self, resource: ResourceType, collection: Collection) -> list[Entry]:
        pager, entries = Pager(collection.list()), list[Entry]()
        while True:
            response = self._send(pager.request)
            if pager.accepts(response):
                page = parser_for(resource).page(response.body)
                entries += page.entries
                if not pager.turn_to(page.next):
                    return entries
            elif response.status == 410:
                entries = []
