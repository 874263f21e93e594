"""What `status`, `top`, `explain` and the metrics are told. It changes nothing."""
