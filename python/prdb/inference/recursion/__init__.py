"""Recursive queries. SQL allows one recursive reference, so a derived row exists where a path of rules leads to it."""
