"""Operations on a project directory: init, upgrade, check, compare, prune and repair."""
