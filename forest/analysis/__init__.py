"""What a grown forest shows: tables, tests, plots and its summary."""
