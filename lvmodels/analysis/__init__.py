"""What users ask of a fitted model beyond its estimates, one module per job."""
