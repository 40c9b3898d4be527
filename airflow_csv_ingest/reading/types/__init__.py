"""Text to typed values, with one converter for each kind of column."""
