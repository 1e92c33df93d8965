"""`AutoClassifier`: from a raw table to the tuned model, or ensemble, of minimum cost."""
