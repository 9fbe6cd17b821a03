"""Every form, by its name in a model file. The first that suits a problem is taken."""

from asymcli.models.forms.above_floor import AboveFloor
from asymcli.models.forms.base import Form
from asymcli.models.forms.blend import Blend
from asymcli.models.forms.blended_lines import BlendedLines
from asymcli.models.forms.early_exercise import EarlyExercise
from asymcli.models.forms.exercise_premium import ExercisePremium
from asymcli.models.forms.implied_volatility import ImpliedVolatility
from asymcli.models.forms.payoff import Payoff
from asymcli.models.forms.plain import Plain
from asymcli.models.forms.straight_tails import StraightTails

FORMS: dict[str, type[Form]] = {
    "plain": Plain,
    "implied-volatility": ImpliedVolatility,
    "early-exercise": EarlyExercise,
    "exercise-premium": ExercisePremium,
    "above-floor": AboveFloor,
    "straight-tails": StraightTails,
    "blend": Blend,
    "payoff": Payoff,
    "blended-lines": BlendedLines,
}
