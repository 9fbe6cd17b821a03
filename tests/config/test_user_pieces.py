import pytest

from asymcli import InputError
from asymcli.config.load import load_config
from asymcli.structure import Level, Schedule

INPUTS = {"spot": [50, 150], "strike": 100, "maturity": [0, 1]}


def structure(declared):
    pricer = {"type": "python", "function": "math:sin"}
    return load_config({"pricer": pricer, "inputs": INPUTS, "structure": declared}).full_structure()


def test_a_level_is_a_number_an_input_or_a_multiple_of_one():
    found = structure({"levels": {"spot": [80, "strike", "strike*0.7", 80.0]}, "barriers": {"spot": 80}})
    assert found.levels == (
        Level("spot", 80, None, True),
        Level("spot", 1, "strike"),
        Level("spot", 0.7, "strike"),
    )


def test_dates_come_in_any_order_and_along_any_input():
    found = structure({"dates": {"spot": [120], "maturity": [0.5, 0.25, 0.5]}, "at_date": "before"})
    assert found.schedule == Schedule("maturity", (0.25, 0.5), before=True)
    assert found.levels == (Level("spot", 120, barrier=True),)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"levels": {"sopt": [80]}}, "structure.levels: 'sopt' is not a numeric input.*spot"),
        ({"levels": {"spot": ["strik"]}}, "structure.levels.spot: 'strik' is not a numeric input.*strike"),
        ({"levels": {"spot": ["spot"]}}, "structure.levels.spot: .*itself"),
        ({"levels": {"spot": ["2 * 3 * strike"]}}, "structure.levels.spot.*such as 0.7 \\* strike"),
        ({"levels": {"spot": [True]}}, "structure.levels.spot"),
        ({"levels": {"spot": ["nan"]}}, "structure.levels.spot"),
        ({"levels": [80, 95]}, "structure.levels"),
        ({"dates": {"maturity": ["2027-03-19"]}}, "structure.dates.maturity"),
        ({"dates": {"maturity": [-0.25]}}, "structure.dates.maturity: -0.25 is past expiry"),
        ({"dates": {"maturity": list(range(300))}}, "structure.dates.maturity.*256"),
        ({"expiry": {"T": 0}}, "structure.expiry: 'T' is not"),
    ],
)
def test_a_mistake_names_its_key(declared, message):
    with pytest.raises(InputError, match=message):
        structure(declared)
