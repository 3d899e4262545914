"""Generates the built-in example's synthetic images the first time its plan runs."""

from pathlib import Path

from visado.session.locate import plan_of

pytest_plugins = ["pytester"]

ROOT = Path(__file__).parent


def pytest_configure(config):
    if plan_of(config) == ROOT / "thresholds.toml":
        from visado.example.fundus import write_example_data

        write_example_data(ROOT / "fixtures" / "data")
        if not config.option.file_or_dir:
            # pytest takes the folder in `--visado-reports DIR` for its root, and then misses testpaths.
            config.args[:] = [str(ROOT / "thresholds.toml")]
