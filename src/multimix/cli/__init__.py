"""The user's commands, and the thin steps that rules call."""
