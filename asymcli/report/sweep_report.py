"""A sweep's `results.csv` and `report.html`."""

import pyarrow as pa

from asymcli.report.charts import chart_style
from asymcli.report.page import write_page
from asymcli.report.sweep_figures import sweep_pictures
from asymcli.report.sweep_results import Sweep
from asymcli.tables.write import write_table


def write_sweep_report(sweep: Sweep) -> None:
    sweep.path.mkdir(exist_ok=True)
    rows = [cell.row() for cell in sweep.cells]
    names = [*dict.fromkeys(name for row in rows for name in row if name != "error"), "error"]
    write_table(sweep.results_path, [pa.record_batch({name: _column(name, rows) for name in names})])

    groups = [group for group in sweep.groups() if group.runs]
    ranked = sorted(groups, key=lambda group: group.median("price", "rmse"))
    with chart_style():
        pictures = sweep_pictures(sweep, ranked) if ranked else []
    several = any(len(group.cells) > 1 for group in groups)
    write_page(
        sweep.report_path, "sweep.html.jinja", sweep=sweep, ranked=ranked, several=several, pictures=pictures
    )


def _column(name: str, rows: list[dict]) -> pa.Array:
    return pa.array(["" if row.get(name) is None else str(row[name]) for row in rows])
