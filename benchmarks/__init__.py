"""Times prdb beside plain SQL and ProvSQL, and checks its answers. The method is in docs/performance.md."""
