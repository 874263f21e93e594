"""The control socket's client, and the reports that come over it. It may import `errors`."""
