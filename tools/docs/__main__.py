"""Build the site in _docs/, and check it. `make docs` calls this with Quarto on the path.

As in nbdev, pages are prepared in _proc/ and Quarto renders them from there.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from nbdev.config import get_config

from .check import faults
from .pages import read
from .reference import reference
from .sidebar import sidebar

HERE = Path(__file__).resolve().parent


def prepare(notebooks: Path, project: Path) -> int:
    """Write a Quarto project for everything in `notebooks`, and count its pages."""
    shutil.rmtree(project, ignore_errors=True)
    shutil.copytree(HERE / "quarto", project)
    pages = {}
    for path in sorted(notebooks.rglob("*")):
        name = path.relative_to(notebooks)
        if path.is_dir() or any(part.startswith(".") for part in name.parts):
            continue
        if path.suffix not in (".ipynb", ".md"):  # Quarto publishes it if a page links to it
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, project / name)
        elif name.with_suffix(".md") in pages:
            raise ValueError(f"{name} and its namesake would be the same page. Rename one.")
        else:
            pages[name.with_suffix(".md")] = read(path)
    pages |= reference()
    for name, page in pages.items():
        page.write(project / name)
    contents = {"website": {"sidebar": {"contents": sidebar(pages)}}}
    (project / "sidebar.yml").write_text(json.dumps(contents, indent=1), encoding="utf-8")
    return len(pages)


def main() -> None:
    """Prepare, render and check, and exit with the faults if there are any."""
    settings = get_config()
    project, site = settings.config_path / "_proc", settings.doc_path
    count = prepare(settings.nbs_path, project)
    subprocess.run(["quarto", "render"], cwd=project, check=True)
    shutil.rmtree(site, ignore_errors=True)
    shutil.move(project / "_site", site)
    if found := faults(site):
        sys.exit("\n".join([*found, f"docs: {len(found)} faults"]))
    print(f"docs: {count} pages, no dead links. To read them, with search:")
    print(f"  python3 -m http.server --bind 127.0.0.1 --directory {site.name}")


if __name__ == "__main__":
    main()
