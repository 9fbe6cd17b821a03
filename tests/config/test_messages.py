"""pydantic's own wording never shows through as a broken sentence."""

import pytest
from pydantic import Field, ValidationError

from asymcli.config.messages import explain
from asymcli.core.settings import Count, Settings


class Block(Settings):
    steps: Count = 1
    name: str = Field("a", min_length=1, pattern="^a*$")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"steps": 1e30}, "expected a whole number of at most 18 digits, not 1e+30"),
        ({"steps": -1e30}, "expected a whole number of at most 18 digits, not -1e+30"),
        ({"steps": 10**30}, f"expected less than {10**18}, not {10**30}"),
        ({"name": ""}, "expected at least 1 character, not ''"),
        ({"name": "b"}, "expected a valid value (String should match pattern '^a*$'), not 'b'"),
    ],
)
def test_the_cause_is_one_sentence(content, cause):
    with pytest.raises(ValidationError) as caught:
        Block(**content)
    assert explain(caught.value, [Block], content) == {tuple(content): cause}
