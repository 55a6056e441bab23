"""Data frames turned into the arrays that estimation and tests work on."""
