"""What a process needs to reach the API server."""

import msgspec


class Access(msgspec.Struct, frozen=True, kw_only=True):
    server: str
    namespace: str = "default"  # The pod's, else the context's.
    authorization: str | None = None  # The whole header value.
    # Files never change under one path, so two equal values always connect alike.
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    # A member cluster's are held as PEM, and never written to a file.
    ca_data: str | None = None
    cert_data: str | None = None
    key_data: str | None = None
    verify_tls: bool = True
    tls_server_name: str | None = None
    proxy: str | None = None

    def __repr__(self) -> str:
        return f"Access({self.server!r})"  # Never the token or a proxy's password.
