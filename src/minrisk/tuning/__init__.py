"""The search engine: folds, warm-started trials, grid and local search, and `PathSearchCV`."""
