"""Every task's outputs verify from .npy tables as they do from CSV."""

import pytest
import reviewed
from archives import members
from checking import checked

from visado.evidence import number_tables


@pytest.mark.parametrize("name", ["detector", "comparison", "findings", "values", "masks"])
def test_an_archive_of_large_tables_verifies(project, monkeypatch, name):
    monkeypatch.setattr(number_tables, "MOST_AS_TEXT", 0)
    getattr(reviewed, f"add_{name}")(project)
    checked(project)
    assert any(member.endswith(".npy") for member in members(project.reports / "evidence.zip"))
