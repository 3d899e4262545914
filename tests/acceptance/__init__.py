"""The experiments, one module per check. They ship as `visado.suite`."""
