"""What is read from the cluster: kinds and watches. It knows nothing of workers or Leases."""
