"""What follows from estimates: tables, comparisons, tests of items, and pooling."""
