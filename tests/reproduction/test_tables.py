from collections import defaultdict

import pytest

from skysift.cli.main import run
from skysift.errors import UsageError
from skysift.reproduction.needs import gigaflops
from skysift.reproduction.tables import choose_tables, source_of
from skysift.reproduction.work import tasks_for


def test_the_list_has_every_table_of_both_papers(capsys):
    assert run(["reproduce"]) == 0
    listed = capsys.readouterr().out.split()
    names = [f"aeropinworld-{number}" for number in range(7, 12)]
    names += [f"dronefine-{number}" for number in (1, "2-visdrone", "2-uavdt", 3)]
    assert {*names, *(f"dronefine-4{letter}" for letter in "abcde")} <= set(listed)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("1", "1"),
        ("aeropinworld-10", "10"),
        ("DroneFINE-2", "2-visdrone 2-uavdt"),
        ("4", "4a 4b 4c 4d 4e"),
        ("aeropinworld", "7 8 9 10 11"),
    ],
)
def test_a_name_chooses_its_own_tables_only(name, numbers):
    assert [table.number for table in choose_tables(name)] == numbers.split()


@pytest.mark.parametrize("name", ["aeropinworld-1", "dronefine-7", "aeropinworl", "", ".*"])
def test_a_name_that_is_no_table_is_refused(name):
    with pytest.raises(UsageError, match="there is no table"):
        choose_tables(name)


def test_rows_that_share_a_run_are_those_that_share_their_figures_in_the_paper():
    printed = defaultdict(list)
    for table in choose_tables():
        for row in table.rows:
            for column, cell in zip(table.columns, row.paper, strict=True):
                if source := source_of(table, row, column):
                    printed[source, column.figure].append(cell)
    repeated = [cells for cells in printed.values() if len(cells) > 1]
    assert len(repeated) > 25
    for cells in repeated:  # The paper cuts 16.3745 to 16.3, and 0.1122 to 0.112.
        assert all(max(cells, key=len).startswith(cell) for cell in cells)


def test_no_two_runs_are_the_same_training():
    tasks = tasks_for(choose_tables())
    kinds = {(t.model, t.run.trained_on, t.recipe and t.recipe.model_dump_json()) for t in tasks}
    assert len(kinds) == len(tasks) == 53


def test_the_estimate_follows_the_schedule_and_the_published_sizes():
    (task,) = tasks_for(choose_tables("7"), ["AeroPinWorld-S"])
    at_640 = 24 * (3 * 118_287 + 5_000) + 4 * 548  # Passes; one at 1280 is four.
    assert gigaflops(task, {}) == pytest.approx(32.72 * at_640, rel=0.01)
