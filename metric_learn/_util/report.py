"""Columns of results that show as a table, with no need for pandas."""

from html import escape


class ResultsTable(dict):
    """A dict of columns of one length, as ``pandas.DataFrame`` takes them."""

    def _rows(self) -> list[list[str]]:
        def text(value: object) -> str:
            if isinstance(value, bool):
                return "yes" if value else ""
            return f"{value:.4f}" if isinstance(value, float) else str(value)

        rows = zip(*(column.tolist() for column in self.values()), strict=True)
        return [list(self), *([text(value) for value in row] for row in rows)]

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, r, widths)).rstrip() for r in rows)

    def _repr_html_(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            return (
                f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"
            )

        header, *rows = self._rows()
        body = "".join(line("td", row) for row in rows)
        return (
            f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
        )
