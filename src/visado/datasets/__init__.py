"""Label tables, folders and annotations as cases, with their groups and folds."""
