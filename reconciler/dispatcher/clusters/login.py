"""The credentials for one cluster, and the clients that follow their renewals."""

from collections.abc import Callable

from reconciler.kube.async_client import AsyncClient
from reconciler.kube.auth.credentials import Credentials


class ClusterLogin:
    def __init__(self, credentials: Credentials, count_request: Callable[[str, int], None]) -> None:
        self.credentials = credentials
        self._count_request = count_request
        self._clients: list[AsyncClient] = []

    def new_client(self) -> AsyncClient:
        """It has connections of its own. The credentials must have been loaded."""
        client = AsyncClient(self.credentials.access, self.credentials.refresh, self._count_request)
        self.credentials.subscribe(client.use)
        self._clients.append(client)
        return client

    async def close(self) -> None:
        for client in self._clients:
            await client.close()
