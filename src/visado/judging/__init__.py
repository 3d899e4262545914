"""From the checks' findings to statuses and the verdict."""
