"""The fault proxy, which stands between an operator and a local API server.

`server.py` forwards and records requests, `rules.py` says what it can do to them, and
`watch_relay.py` carries one watch. The tests and the chaos test use it. It may import the
package, and nothing else of the harness.
"""
