"""The papers' own procedures. A sweep finds them by name, as it finds a user's."""
