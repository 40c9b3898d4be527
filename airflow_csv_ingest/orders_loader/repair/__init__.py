"""Taking a load back, and explaining a row."""
