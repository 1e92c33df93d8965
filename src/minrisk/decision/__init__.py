"""The decision policy: from class probabilities to the actions of minimum expected cost."""
