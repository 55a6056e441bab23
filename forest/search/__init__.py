"""Growing the trees, and deciding which leaves are relevant."""
