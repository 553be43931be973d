"""The extension module and what it needs from Python."""
