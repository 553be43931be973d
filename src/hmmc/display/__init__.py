"""Models and fits as text and HTML."""
