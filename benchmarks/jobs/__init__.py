"""Each module lists its `JOBS`: functions that take the `Bench` and print rows of the table."""
