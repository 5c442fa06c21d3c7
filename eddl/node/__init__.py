"""What every protocol stands on: the port, messages, compression, the local step and membership."""
