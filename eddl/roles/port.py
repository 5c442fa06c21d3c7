"""The seam between roles and runtimes, under its released name."""

from eddl.node.port import Device, Port, Role

__all__ = ["Device", "Port", "Role"]
