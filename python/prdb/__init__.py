"""A probabilistic database inside PostgreSQL.

Every new connection imports this module, so it imports nothing.
"""

__version__ = "0.1.0"
