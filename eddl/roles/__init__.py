"""Leader and worker: logic that reaches the world only through a port."""
