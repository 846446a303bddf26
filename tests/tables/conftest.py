import pytest


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def written(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return written


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Writes a data frame as CSV, a workbook or Parquet, and gives the path."""
    folder = tmp_path_factory.mktemp("saved")

    def written(table, suffix):
        path = folder / f"table.{suffix}"
        {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[suffix](path, index=False)
        return path

    return written
