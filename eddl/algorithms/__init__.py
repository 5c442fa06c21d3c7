"""The parts of a method that a researcher may replace, and the built-in ones."""
