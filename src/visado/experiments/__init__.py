"""What an experiment is made of: its entries, its limit and its fixtures."""
