"""What `explain` returns."""

import html
import json
from collections.abc import Callable, Sequence
from typing import Any

from ._errors import with_names


class Report(str):
    """A string. As the value of a notebook's cell, it shows as the report's page, or else as plain lines."""

    _page: Callable[[], str] | None

    def __new__(cls, text: str, page: Callable[[], str] | None = None) -> "Report":
        report = super().__new__(cls, text)
        report._page = page
        return report

    @staticmethod
    def _joined(reports: Sequence["Report"], format: str) -> "Report":
        """One report on several kernels."""
        if format == "json":
            parts = [json.loads(each) for each in reports]
            return Report(json.dumps(parts[0] | {"kernels": [kernel for part in parts for kernel in part["kernels"]]}))
        pages = [each._page for each in reports if each._page is not None]
        return Report("\n".join(reports), (lambda: "\n".join(page() for page in pages)) if pages else None)

    def _with_names(self, names: Sequence[str]) -> "Report":
        """Only the forms that people read change."""
        if (page := self._page) is None:
            return self
        return Report(with_names(self, names), lambda: with_names(page(), names))

    def _repr_html_(self) -> str:
        if self._page is None:
            return f"<pre>{html.escape(self)}</pre>"
        # A frame keeps the page's styles and script apart from the notebook's.
        return f'<div><iframe srcdoc="{html.escape(self._page())}" width="100%" height="640"></iframe></div>'

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)
