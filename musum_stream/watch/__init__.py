"""Many stations in one process: their list, and the supervisor that runs them."""
