"""What a reduction cost: F1, perplexity and l2 distance."""
