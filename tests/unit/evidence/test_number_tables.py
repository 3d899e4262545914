import io
import zipfile

import numpy as np
import pytest

from visado.evidence import number_tables
from visado.evidence.archive import Archive, write_archive


def written(path, columns):
    name, pieces = number_tables.table_file("data/outputs-1", columns)
    with path.open("wb") as file:
        write_archive(file, {name: pieces}, {})
    return name


@pytest.mark.parametrize(("rows", "suffix"), [(0, "csv"), (1000, "csv"), (400_001, "npy")])
def test_a_table_comes_back_exactly(tmp_path, rows, suffix):
    random = np.random.default_rng(0)
    columns = {
        "case": np.arange(rows, dtype=np.int32),
        "score": random.random(rows),
        "x1": random.uniform(0, 4000, (rows, 4)).astype(np.float32)[:, 0],
    }
    name = written(tmp_path / "evidence.zip", columns)
    assert name == f"data/outputs-1.{suffix}"
    with Archive(tmp_path / "evidence.zip") as archive:
        assert archive.checksum_faults() == []
        table = number_tables.read_table(archive, name)
    assert list(table) == list(columns)
    for column, values in columns.items():
        assert np.array_equal(table[column].to_numpy(values.dtype), values)


def test_a_table_may_have_a_column_for_each_of_many_classes(tmp_path):
    values = np.random.default_rng(0).random((600, 2000))
    name = written(tmp_path / "evidence.zip", {f"class {at}": own for at, own in enumerate(values.T)})
    with Archive(tmp_path / "evidence.zip") as archive:
        assert np.array_equal(number_tables.read_table(archive, name).to_numpy(), values)


def test_numpy_alone_reads_a_large_table(tmp_path):
    written(tmp_path / "evidence.zip", {"score": np.arange(1_000_001.0)})
    assert np.array_equal(np.load(tmp_path / "evidence.zip")["data/outputs-1"]["score"], np.arange(1_000_001))


def test_pickled_objects_are_never_loaded(tmp_path):
    np.save(content := io.BytesIO(), np.array([{}], object))
    with zipfile.ZipFile(tmp_path / "evidence.zip", "w") as file:
        file.writestr("manifest.json", '{"format": 3, "files": {}}')
        file.writestr("data/outputs-1.npy", content.getvalue())
    with Archive(tmp_path / "evidence.zip") as archive, pytest.raises(ValueError, match="allow_pickle"):
        number_tables.read_table(archive, "data/outputs-1.npy")
