"""What a feed expects, and by when. The sensor, `check`, `status` and the board all ask here."""
