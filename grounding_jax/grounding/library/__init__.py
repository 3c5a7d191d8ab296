"""Search across many videos."""
