"""What the papers claim, and how each claim is judged. A module that sets `TOPIC` is reported."""
