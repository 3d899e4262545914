"""What a run found, and how it is judged and stored."""
