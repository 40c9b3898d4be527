"""What the ledger says, for people: `status`, `dismiss`, `rejects` and the board."""
