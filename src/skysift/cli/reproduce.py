"""`skysift reproduce`."""

from pathlib import Path

from skysift.cli.terminal import is_first_process, print_table, stages
from skysift.errors import UsageError
from skysift.reproduction.tables import choose_tables, sources


def reproduce(
    table: str | None = None,
    /,
    *,
    out: Path | None = None,
    coco: Path | None = None,
    visdrone: Path | None = None,
    uavdt: Path | None = None,
    model: tuple[str, ...] = (),
    predictions: tuple[str, ...] = (),
    row: tuple[str, ...] = (),
    quick: bool = False,
    dry_run: bool = False,
) -> None:
    """Run the papers' experiments, and print their figures beside ours.

    Parameters
    ----------
    table
        A table such as aeropinworld-7, a paper, or all. Without one, the tables are listed.
    out
        The folder for the models and results. The same command goes on from what is there.
    coco
        COCO 2017, with its train and val splits.
    visdrone
        VisDrone2019-DET, with its train and val splits.
    uavdt
        UAVDT.
    model
        NAME=PATH: your copy of a released model, in place of its download. Repeat for more.
    predictions
        ROW=FILE: score another detector's predictions in its quoted row. Repeat for more.
    row
        Run only the row with this label. Repeat for more.
    quick
        The same code on tiny random models and drawn data. This is no reproduction.
    dry_run
        Only say what is needed and roughly how long it takes.
    """
    if table is None:
        if out or quick or dry_run:
            raise UsageError("name a table, or all. skysift reproduce alone lists them")
        return _list_tables()
    from skysift.reproduction.run import reproduce as run_tables

    paths = {"coco": coco, "visdrone": visdrone, "uavdt": uavdt}
    with stages() as progress:
        result = run_tables(
            table,
            out,
            datasets={name: path for name, path in paths.items() if path},
            models=_pairs(model, "--model takes NAME=PATH"),
            predictions=_pairs(predictions, "--predictions takes ROW=FILE"),
            rows=row,
            quick=quick,
            dry_run=dry_run,
            progress=progress,
        )
    if is_first_process():
        print("\n".join(result.plan) if dry_run else result.to_markdown().rstrip())
    return None


def _list_tables() -> None:
    lines = []
    for table in choose_tables():
        needs = [pair for row in table.rows for pair in sources(table, row)]
        trained = {run for run, _ in needs if run.trained_on}
        datasets = {str(run.trained_on) for run in trained}
        datasets |= {measurement.on for _, measurement in needs if measurement.kind == "score"}
        lines.append((table.name, table.title, len(trained), ", ".join(sorted(datasets))))
    print_table(("Table", "Shows", "Trainings", "Datasets"), lines)


def _pairs(words: tuple[str, ...], usage: str) -> dict[str, Path]:
    pairs = {}
    for word in words:
        name, _, path = word.partition("=")
        if not path or name in pairs:
            raise UsageError(f"{usage}, once for each, but got {word!r}")
        pairs[name] = Path(path).expanduser()
    return pairs
