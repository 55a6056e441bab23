"""Self-contained HTML reports, and the display of results in notebooks."""
