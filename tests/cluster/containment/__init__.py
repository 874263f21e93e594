"""A handler, a worker or an object that misbehaves harms nothing else."""
