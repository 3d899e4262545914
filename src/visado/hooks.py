"""The hooks that visado adds to pytest."""

from collections.abc import Mapping


def pytest_visado_checks() -> Mapping[str, type | str]:
    """Give subclasses of `visado.checks.check.Check`, each under the name that a plan's `check` uses.

    A class may be given as "module:Class", so that it is imported only for a plan that uses it.
    """
    raise NotImplementedError
