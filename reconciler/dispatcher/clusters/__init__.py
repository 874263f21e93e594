"""A cluster's credentials, kinds and watches. It knows nothing of workers or Leases."""
