"""One suite a file. Each has run(bench), which yields tables; `benchmarks.__main__.SUITES` lists them."""
