"""The code that runs inside PostgreSQL, and the only code that calls plpy."""
