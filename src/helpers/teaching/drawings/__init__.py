"""Drawing code that several lessons share."""
