"""`reconciler plan`: running each key once, with every write a dry run on the server."""
