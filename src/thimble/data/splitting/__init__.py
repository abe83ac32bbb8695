"""Near-duplicate detection, groups, holdout splits and folds."""
