"""One module for each family of figures. Its `POPULATION` is found by being here."""

import importlib
import pkgutil

POPULATIONS = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").POPULATION
    for module in pkgutil.iter_modules(__path__)
}
