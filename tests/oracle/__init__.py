"""The possible-worlds oracle, and the random queries that are checked against it. Imports nothing from prdb."""
