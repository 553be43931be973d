"""Models in files: JSON (`writing`, `reading`) and C headers (`header`)."""
