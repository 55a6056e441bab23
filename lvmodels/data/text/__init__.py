"""What text cells mean: numbers, dates and words, in a file or in a user's own frame."""
