"""Read a researcher's file into a data frame whose dtypes say what each column means."""
