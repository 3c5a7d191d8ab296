"""Words: their vectors, parts of speech and ConceptNet."""
