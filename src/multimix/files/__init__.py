"""Readers and writers. Nothing here knows a model."""
