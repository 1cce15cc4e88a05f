"""Arrays in, numbers out: lineage circuits and the methods that evaluate them."""
