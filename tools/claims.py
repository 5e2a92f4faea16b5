"""Put the guide's claims on trial, and publish the verdicts.

measure [SECTION ...]   run the experiments of these sections (all, if none is named), then publish
publish                 write verdicts.csv from the stored results, and the tables that quote it

An interrupted `measure` goes on from its last finished claim when it is called again.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import nbformat
from notebooks import BIN, ROOT, execute_all, export

CLAIMS = ROOT / "nbs/claims"
TAG = "verdicts"


def tables() -> dict[Path, str]:
    """What each notebook's cell of verdicts must say, given verdicts.csv."""
    from rbm_nb.claims._records import as_markdown, read_table  # only once it has been exported

    rows = read_table(CLAIMS)
    wanted = {CLAIMS / "scorecard.ipynb": as_markdown(rows, full=True)}
    for notebook in sorted({row["notebook"] for row in rows}):
        table = as_markdown((row for row in rows if row["notebook"] == notebook), "../claims/")
        intro = (
            f"Each claim of §{int(notebook[:2])} has had [a trial](../claims/{notebook}), on small "
            "models. The [scorecard](../claims/scorecard.ipynb) explains the verdicts."
        )
        wanted[ROOT / "nbs/guide" / notebook] = f"## Verdicts\n\n{intro}\n\n{table}"
    return wanted


def publish() -> None:
    """Write verdicts.csv, and then each notebook's cell that is tagged "verdicts"."""
    from rbm_nb.claims._records import write_table

    write_table(CLAIMS)
    for path, text in tables().items():
        notebook = nbformat.read(path, as_version=4)
        (cell,) = (cell for cell in notebook.cells if TAG in cell.metadata.get("tags", []))
        cell.source = text
        nbformat.write(notebook, path)
        subprocess.run([BIN / "nbdev_clean", "--fname", path], cwd=ROOT, check=True)


def measure(sections: list[int]) -> None:
    """Run two sections at a time. What is finished stays in .progress until all of them are."""
    known = {int(path.name[:2]): path for path in sorted(CLAIMS.glob("[01]*.ipynb"))}
    if unknown := set(sections) - known.keys():
        sys.exit(f"There is no section {min(unknown)} on trial. Choose from 2 to 17.")
    export()
    try:
        execute_all([known[n] for n in sections or known], save=True, claims="measure")
    finally:  # a verdict that changes may fail an assert, and the table must show it all the same
        publish()
    for section in sections or known:
        for path in CLAIMS.glob(f".progress/{section}[a-z].json"):
            path.unlink()
    execute_all([CLAIMS / "scorecard.ipynb"], save=True)  # its chart counts the verdicts


def main() -> None:
    """Run the action named on the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["measure", "publish"])
    parser.add_argument("sections", nargs="*", type=int)
    arguments = parser.parse_args()
    if arguments.action == "measure":
        measure(arguments.sections)
    else:
        publish()


if __name__ == "__main__":
    main()
