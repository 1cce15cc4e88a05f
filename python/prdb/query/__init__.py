"""The compiler: SQL text and a catalogue in, SQL text out. `compiler.compile_query` is the way in."""

import os
import sys

# pglast is a copy of PostgreSQL's parser. Inside a server its calls would bind to the server's functions of the same
# names and crash it, unless the library looks at its own first.
_flags = sys.getdlopenflags()
sys.setdlopenflags(_flags | getattr(os, "RTLD_DEEPBIND", 0))
try:
    import pglast.parser  # noqa: F401
finally:
    sys.setdlopenflags(_flags)
