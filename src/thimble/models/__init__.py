"""The base class of a model kind (architecture.py), and one file per built-in kind."""
