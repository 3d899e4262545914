"""The private page of every error, and the table of every prediction. Neither is evidence."""
