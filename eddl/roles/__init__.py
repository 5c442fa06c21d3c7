"""Where `Port` was first offered. It now lives in eddl.node.port."""
