"""Few-shot learning: classes taught to a trained model from a few marked examples."""
