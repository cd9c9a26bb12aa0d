"""Turning continuous columns into codes."""
