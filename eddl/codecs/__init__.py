"""How messages and models are written on the wire."""
