"""A workbook of live formulas. It stores no results, so every number shown has been calculated there."""

import io
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from asymcli.compiler.graph import Graph, Node
from asymcli.core.errors import InputError
from asymcli.exports.contents import Contents
from asymcli.models.cores.gated import GatedEnsemble

NUMBERS = "Numbers"  # the sheet that holds the model's arrays
ROW = "{row}"  # stands in a formula for its own row

_MOST_IN_A_CELL = 24  # operations: far below a formula's 8,192 characters and 64 nested functions
_EXPRESSIONS = {
    "add": "({}+{})",
    "sub": "({}-{})",
    "mul": "({}*{})",
    "div": "({}/{})",
    "less": "({}<{})",
    "less_equal": "({}<={})",
    "equal": "({}={})",
    "and": "AND({},{})",
    "or": "OR({},{})",
    "not": "NOT({})",
    "where": "IF({},{},{})",
    "log": "LN({})",
    "floor": "INT({})",
    **{name: name.upper() + "({})" for name in ("exp", "sqrt", "tanh")},
}

COLUMNS = 16_384  # of a worksheet

_GUIDE = (
    "Type the inputs in the blue cells of the first sheet. For more points, copy a whole row and fill down."
)
_BOLD, _BLUE, _GREY = Font(bold=True), Font(color="0000FF"), Font(color="808080")


def _literal(value: float) -> str:
    if math.isnan(value):
        return "NA()"
    text = repr(min(abs(float(value)), 9e307)).upper()  # a worksheet has no infinity
    return f"(-{text})" if value < 0.0 else text


def _with_cells(graph: Graph) -> Iterator[Node]:
    """The nodes that get cells of their own. The others are written out where they are used."""
    nodes = graph.nodes
    uses = Counter(graph.outputs.values())
    for node in nodes:
        for arg in node.args:
            # A product reads a range, and an argument of one row is repeated in each of its user's.
            repeats = node.rows if arg.rows == 1 and node.op != "stack" else 1
            uses[arg] += 2 if node.op == "matmul" else repeats
    operations: dict[Node, int] = {}
    for node in nodes:
        operations[node] = 1 + sum(operations[arg] for arg in node.args)
        is_shared = uses[node] > 1 and not (node.op == "constant" and node.rows == 1)
        if node.op == "input" or is_shared or operations[node] > _MOST_IN_A_CELL:
            operations[node] = 1
            yield node


class Row:
    """The layout and formulas of a worksheet's row: inputs, outputs, then the cells of the workings."""

    def __init__(self, graph: Graph, categories: Mapping[str, Sequence[str]]) -> None:
        self._graph, self._categories = graph, categories
        self.numbers: list[Sequence[float | str]] = []  # the rows of their sheet, complete after `formulas`
        self._listed: dict[Node, int] = {}
        self.starts: dict[Node, int] = {}  # the first column of each node that has cells
        self.columns = len(graph.inputs) + len(graph.outputs)
        for node in _with_cells(graph):
            self.starts[node] = self.columns + 1
            self.columns += node.rows

    def formulas(self) -> list[str]:
        """For each cell after the inputs. An error is a worksheet's NaN, and is outside the domain."""
        *results, inside = (self._value(node, 0) for node in self._graph.outputs.values())
        cells = [f"IFERROR({result},NA())" for result in results] + [f"IFERROR({inside}=1,FALSE)"]
        cells += [self._expression(node, row) for node in self.starts for row in range(node.rows)]
        return [f"={cell}" for cell in cells]

    def _list(self, node: Node, rows: Sequence[Sequence[float | str]]) -> int:
        """The first of the node's rows on the sheet of numbers."""
        if node not in self._listed:
            self._listed[node] = len(self.numbers) + 1
            self.numbers += list(rows)
        return self._listed[node]

    def _value(self, node: Node, row: int) -> str:
        row %= node.rows
        return _cell(self.starts[node] + row) if node in self.starts else self._expression(node, row)

    def _expression(self, node: Node, row: int) -> str:
        if node.op == "input":
            return self._input(node)
        if node.op == "constant" and (node.rows == 1 or not math.isfinite(node.data[row])):
            return _literal(node.data[row])
        if node.op == "constant":
            return f"{NUMBERS}!${get_column_letter(row + 1)}${self._list(node, [node.data])}"
        if node.op == "matmul":
            start, count = self.starts[node.args[0]], node.args[0].rows
            weights = _range(self._list(node, node.data) + row, count)
            return f"SUMPRODUCT({weights},{_cell(start)}:{_cell(start + count - 1)})"
        if node.op == "stack":
            return self._value(node.args[row], 0)
        if node.op == "row":
            return self._value(node.args[0], node.data)
        return _EXPRESSIONS[node.op].format(*(self._value(arg, row) for arg in node.args))

    def _input(self, node: Node) -> str:
        typed = _cell(self._graph.inputs.index(node.data) + 1)
        if node.data not in self._categories:
            return f"IF(ISNUMBER({typed}),{typed},NA())"  # an empty cell would count as zero
        # MATCH would take * and ? for wildcards. A value that is not listed gives −1.
        levels = self._categories[node.data]
        first = self._list(node, [levels, range(1, len(levels) + 1)])
        return f'SUMPRODUCT(({_range(first, len(levels))}={typed}&"")*{_range(first + 1, len(levels))})-1'


def _cell(column: int) -> str:
    return get_column_letter(column) + ROW


def _range(row: int, count: int) -> str:
    return f"{NUMBERS}!$A${row}:${get_column_letter(count)}${row}"


def _cells(sheet: Any, values: Iterable[Any], font: Font | None = None) -> list[Any]:
    """Text stays text, though it begin with `=`."""
    cells = []
    for value in values:
        if isinstance(value, str):
            cells.append(WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value)))
            cells[-1].data_type = "s"
        else:
            cells.append(WriteOnlyCell(sheet, float(value)))
        if font:
            cells[-1].font = font
    return cells


def _check_size(row: Row, contents: Contents) -> None:
    if row.columns <= COLUMNS:
        return
    cores = [model.core for model in contents.models.values()]
    width = max(core.width for core in cores)
    growing = sum(node.rows for node in row.starts if node.rows > width // 16)
    fitting = width * (COLUMNS - row.columns + growing) // max(growing, 1)
    smaller = f", or a model of up to {fitting:,} units a layer or GP observations (this has {width:,})"
    if any(isinstance(core, GatedEnsemble) for core in cores):  # its width may be that of its inputs
        smaller = ", or train with fewer model.members"
    raise InputError(
        f"this model needs {row.columns:,} columns and a worksheet has {COLUMNS:,}; "
        f"export fewer --outputs, or to .c or .onnx{smaller if fitting > 0 else ''}"
    )


def workbook_file(contents: Contents, examples: Iterable[Sequence[float | str]]) -> bytes:
    """The content of an xlsx file, with a row for each example. An example's categories are text."""
    graph = contents.graph()
    row = Row(graph, contents.categories)
    _check_size(row, contents)
    formulas, names = row.formulas(), [*graph.inputs, *graph.outputs]

    book = Workbook(write_only=True)
    sheet, about, numbers = map(book.create_sheet, ("Surrogate", "About", NUMBERS))
    sheet.freeze_panes = "A2"
    for column, name in enumerate(names, 1):
        sheet.column_dimensions[get_column_letter(column)].width = max(len(name) + 2, 13)
    sheet.append(_cells(sheet, names, _BOLD) + _cells(sheet, ["workings"], _GREY))
    for place, example in enumerate(examples, 2):
        sheet.append(_cells(sheet, example, _BLUE) + [text.replace(ROW, str(place)) for text in formulas])
    about.column_dimensions["A"].width = about.column_dimensions["B"].width = 16
    about.append([_GUIDE])
    for key, value in contents.description.items():
        for name, item in value.items() if isinstance(value, dict) else [("", value)]:
            text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
            about.append(_cells(about, [key, name, text]))
    for values in row.numbers:
        numbers.append(_cells(numbers, values))
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
