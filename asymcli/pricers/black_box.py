"""What the user's own pricers share, whether a function, a program or files exchanged by hand."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue

from asymcli.core.box import Box, Points
from asymcli.core.errors import InputError, suggestion
from asymcli.core.settings import Positive, Whole
from asymcli.pricers.base import Pricer, Prices

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""For the environment of a process that prices, as one runs on each core."""


class BlackBox(Pricer):
    """A pricer whose code we cannot see. It takes whatever inputs the config names."""

    opaque: ClassVar[bool] = True
    names_outputs: ClassVar[bool] = True
    args: dict[str, JsonValue] = Field(default_factory=dict)
    bump: dict[str, Positive] = Field(default_factory=dict)  # in the input's own units
    on_failure: Literal["stop", "skip"] = "stop"

    def inputs(self) -> None:
        return None

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        return self.engine(None).run(points, None, derivatives).prices

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """They reach the pricer through its engine, and only the pricer can judge them."""
        return self

    def problems(self, box: Box) -> list[str]:
        names = box.ranges()
        found = [f"pricer.args.{name}: is also an input" for name in self.args if name in names]
        for name, step in self.bump.items():
            if name not in names:
                found.append(f"pricer.bump.{name}: is not an input; {suggestion(name, names)}")
            elif name in box.sampled and 4 * step > names[name][1] - names[name][0]:
                found.append(f"pricer.bump.{name}: {step:g} is over a quarter of the input's range")
        try:
            self.source_hashes()
        except InputError as error:
            found.append(str(error))
        return found

    def cheap_derivatives(self) -> bool:
        return False

    def seconds_per_label(self) -> float:
        """Unknown until it is called, so taken to be worth caching and spreading over cores."""
        return 0.1

    def given_steps(self) -> Mapping[str, float]:
        return self.bump


class Called(BlackBox):
    """A black box that runs in a process of its own, which may fail or hang."""

    depends_on: tuple[str, ...] = ()
    timeout: Positive | None = None  # seconds for one call
    retries: Annotated[Whole, Field(ge=0, le=100)] = 2


def kill_group(process: "subprocess.Popen[bytes]") -> None:
    """End a process that leads its own session, and every program that it started."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def exit_text(code: int) -> str:
    """A process's return code in words, such as "exit status 7" or "Killed"."""
    return str(signal.strsignal(-code)) if code < 0 else f"exit status {code}"
