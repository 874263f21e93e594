"""The fakes and the pytest plugin, held against the real thing."""
