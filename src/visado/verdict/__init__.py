"""From what the experiments recorded to statuses and the verdict."""
