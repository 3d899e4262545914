"""One module per check. Each defines `Gate`, its keys and figures, and `measure`."""
