"""The runtime of a DVC stage: startup, version pin and input watch."""
