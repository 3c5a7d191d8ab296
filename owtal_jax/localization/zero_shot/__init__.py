"""What a text tower adds: actions found by their names, and names guessed for unknown ones."""
