"""The compiler: SQL text and a catalogue in, SQL text out. `compiler.compile_query` is the way in."""
