"""The subcommands of `visado`."""
