"""The paper's manager: it collects entries, has them trained, and serves the model."""
