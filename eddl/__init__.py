"""Distributed deep learning on edge devices and slow links."""

__version__ = "0.1.0"
