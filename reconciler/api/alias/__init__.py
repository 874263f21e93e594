"""A folder for `sys.path`, which holds one module. It imports only `api.target`."""
