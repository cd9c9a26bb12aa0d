"""The config, the steps that the rules call, and publishing."""
