"""What the manager and the live view share."""
