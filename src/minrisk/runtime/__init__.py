"""Compilation and threads: what every layer needs from the machine."""
