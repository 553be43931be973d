"""Builds the manual as a site: `make docs`."""

# The site's sources by their paths: text for pages, and bytes for pictures.
Pages = dict[str, str | bytes]
