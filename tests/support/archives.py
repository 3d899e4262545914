"""Reading and editing evidence archives."""

import hashlib
import json
import zipfile
from pathlib import Path

STORED = Path(__file__).parents[1] / "e2e" / "stored"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edit(path, name, old, new, *, mend_manifest=True):
    """Change one file, as someone would who knows about the checksums or does not."""
    files = members(path)
    assert old.encode() in files[name]
    files[name] = files[name].replace(old.encode(), new.encode(), 1)
    if mend_manifest:
        manifest = json.loads(files["manifest.json"])
        manifest["files"][name] = hashlib.sha256(files[name]).hexdigest()
        files["manifest.json"] = json.dumps(manifest)
    rewrite(path, files)


def rewrite(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
