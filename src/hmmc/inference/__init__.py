"""Runs the algorithms on a chain: its transitions joined to its emissions, with any labels."""
