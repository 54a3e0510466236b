"""Errors that point at the author's line, in tracebacks without Tegula's own frames."""

import re
import sys
import types
from collections.abc import Sequence
from pathlib import PurePath
from typing import NoReturn

from ._habits import with_advice
from ._native import Error

# The recorder's messages spell their advice in C++.
_SPELLINGS = {
    "grid(X, {.threads = 256})": "tg.grid(X, threads=256)",
    "low < x && x < high": "low < x < high",
    "a C++ loop is unrolled": "a loop with constant bounds is unrolled",
    "the longest one a range()": "the longest one a tg.range()",
    "range or when": "loop or branch",
    "C++ numbers": "Python numbers",
    "; a reduction keeps its axis, which squeeze() drops": "; squeeze() drops an axis of extent 1",
    "a std::vector of Arrays": "a list of tensors",
    "an Array": "a tensor",
}
# Messages give only a file's name. These are the files that kernels have been traced from.
_paths: dict[str, str] = {}


def _is_ours(frame: types.FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("tegula", "contextlib")


def authors_frame() -> types.FrameType:
    frame = sys._getframe(1)
    while _is_ours(frame) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def authors_line() -> tuple[str, int]:
    frame = authors_frame()
    file = frame.f_code.co_filename
    _paths[file.rpartition("/")[2]] = file
    return file, frame.f_lineno


def place(file: str, line: int) -> str:
    return f"{PurePath(file).name}:{line}"


def refuse(reason: str, line: int | None = None) -> NoReturn:
    """Raises at the author's current line, or at another line of that file."""
    file, current = authors_line()
    raise Error(f"{place(file, line or current)}: {reason}")


def _traceback_at(file: str, line: int, function: str) -> types.TracebackType:
    """Python makes frames only by running code, so this runs a line that claims to be there."""
    names = {"__name__": "", "sys": sys}
    code = compile("frame = sys._getframe()", file, "exec").replace(co_firstlineno=line, co_name=function)
    exec(code, names)
    frame = names["frame"]
    assert isinstance(frame, types.FrameType)
    # With no instruction, Python shows the whole line, and underlines no part of it.
    return types.TracebackType(None, frame, -1, line)


def with_names(text: str, names: Sequence[str]) -> str:
    """The compiler numbers the arguments that it is given, which are not all of a Python kernel's."""

    def named(number: re.Match[str]) -> str:
        return names[int(number[1]) - 1] if 0 < int(number[1]) <= len(names) else number[0]

    return re.sub(r"\bargument (\d+)\b", named, text)


def shortened(error: Exception, kernel: str, names: Sequence[str] = ()) -> Exception:
    """The error, with a traceback that has only the author's frames, and ends at the line that its message names."""
    steps, step = [], error.__traceback__
    while step is not None:
        steps.append(step)
        step = step.tb_next
    if (
        steps
        and _is_ours(steps[-1].tb_frame)
        and not isinstance(error, Error | TypeError | ValueError | AssertionError)
    ):
        return error  # It may be a fault of Tegula's own, which needs every frame.
    steps = [step for step in steps if not _is_ours(step.tb_frame)]
    if isinstance(error, Error):
        message = with_names(str(error), names)
        for theirs, ours in _SPELLINGS.items():
            message = message.replace(theirs, ours)
        error.args = (message,)
        if (named := re.match(r"(.+?):(\d+): ", message)) and named[1] in _paths:
            file, line = _paths[named[1]], int(named[2])
            last = steps[-1].tb_frame.f_code if steps else None
            if last is None or (last.co_filename, steps[-1].tb_lineno) != (file, line):
                steps.append(_traceback_at(file, line, last.co_name if last else kernel))
    elif isinstance(error, AttributeError | TypeError) and len(error.args) == 1:
        error.args = (with_advice(str(error)),)
    traceback = None
    for step in reversed(steps):
        traceback = types.TracebackType(traceback, step.tb_frame, step.tb_lasti, step.tb_lineno)
    return error.with_traceback(traceback)
