"""From lavaan syntax to a parameter table, and from the table to matrices."""
