"""The two papers' simulation studies: their designs, analyses and figures."""
