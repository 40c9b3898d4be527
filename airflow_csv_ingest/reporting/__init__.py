"""What the ledger says, for people: `status`, `rejects` and the board."""
