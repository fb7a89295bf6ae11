"""Many stations in one process: their list, and keeping a driver in step with it."""
