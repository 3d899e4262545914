"""Write an evidence archive's charts as 300 dpi PNG or as PDF, for a paper."""

import hashlib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from visado.errors import VisadoError

WRITTEN = ".visado-figures"  # The SHA-256 of each file written here, so that no other is ever replaced.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "archive", nargs="?", type=Path, default=Path("reports/evidence.zip"), help="default: %(default)s"
    )
    parser.add_argument("--format", choices=("png", "pdf"), default="png", help="default: %(default)s")
    parser.add_argument(
        "--out", type=Path, default=Path("figures"), metavar="DIR", help="default: %(default)s"
    )


def run(options: Namespace) -> int:
    from visado.evidence.archive import Archive
    from visado.exhibits.parts import Chart
    from visado.report.bundle import exhibits
    from visado.report.charts import chart_file

    with Archive(options.archive) as archive:
        evidence = archive.evidence()
    files = {
        options.out / f"{name}.{options.format}": chart_file(exhibit, options.format)
        for name, exhibit in exhibits(evidence)
        if isinstance(exhibit, Chart)
    }
    if not files:
        print(f"{options.archive} holds no charts.")
        return 0
    try:
        _write(options.out, files)
    except OSError as error:
        raise VisadoError(f"cannot write to {options.out} ({error.strerror}); give another --out") from None
    print(*files, sep="\n")
    return 0


def _write(folder: Path, files: dict[Path, bytes]) -> None:
    record = folder / WRITTEN
    known = set(record.read_bytes().split()) if record.exists() else set()
    new = set(map(_checksum, files.values())) - known
    for path in files:
        if path.is_symlink() or (path.exists() and _checksum(path.read_bytes()) not in known | new):
            raise VisadoError(f"{path} is not as visado wrote it; move it, or give another --out")
    folder.mkdir(parents=True, exist_ok=True)
    with record.open("ab") as file:
        file.writelines(checksum + b"\n" for checksum in sorted(new))
    for path, content in files.items():
        path.write_bytes(content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
