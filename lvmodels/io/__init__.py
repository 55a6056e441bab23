"""Files in and out: surveys as people save them, and saved results."""
