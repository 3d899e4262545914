"""What several checks share: outcomes of rules, their standing, and their tables."""
