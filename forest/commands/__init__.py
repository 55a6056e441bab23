"""The commands that know of forests. Heavy imports wait until one runs."""
