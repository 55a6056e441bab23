"""What a forest found, as tables: its subgroups, what matters, and follow-up analyses."""
