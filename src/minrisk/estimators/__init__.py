"""The public estimators. Each pairs a formulation with features, a predictor and a decision policy."""
