"""Taking a load back, explaining a row, and erasing what the ledger keeps for those two."""
