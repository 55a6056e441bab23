"""What a forest is made of: rules over covariates, and the records of nodes, splits and leaves."""
