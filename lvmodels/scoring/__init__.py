"""Trait scores from item parameters and a prior, however those were obtained."""
