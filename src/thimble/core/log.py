"""The library's logger. Only stages and commands attach a handler to it."""

import logging

logger = logging.getLogger("thimble")
