"""A forest for people to read: its summary, plots and report."""
