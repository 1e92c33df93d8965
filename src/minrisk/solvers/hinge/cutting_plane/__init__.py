"""The cutting-plane solvers of the MORD paper, which serve as baselines."""
