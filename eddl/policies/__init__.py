"""Pure decisions: who trains what, and how updates combine."""
