"""One question, and its spelling for each rival."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Query:
    name: str
    answer: str  # the answer's columns; empty for a Boolean query
    source: str  # everything after FROM
    formula: str | None = None  # hand-written SQL that returns the answers and their probabilities
    # For a join that ends in its WHERE clause: the ids, then the probabilities, of the rows that make one result.
    witness: tuple[str, str] | None = None
    repeats: bool = True  # False where each answer comes once anyway, so that no rival pays for a needless grouping

    @property
    def plain(self) -> str:
        """The query with no marker, each answer once. A Boolean one counts its rows, as EXISTS would stop at one."""
        if not self.answer:
            return f"SELECT count(*) FROM {self.source}"
        return f"SELECT {'DISTINCT ' if self.repeats else ''}{self.answer} FROM {self.source}"

    def marked(self, arguments: str = "") -> str:
        return self._select(f"prdb.prob({arguments})")

    def provsql(self, method: str) -> str:
        probability = f"probability_evaluate(provenance(), '{method}')"
        if not self.answer:
            return f"SELECT {probability} FROM (SELECT DISTINCT 1 FROM {self.source}) AS any_row"
        return self._select(probability) + (f" GROUP BY {self.answer}" if self.repeats else "")

    def at(self, key: int | str) -> "Query":
        """Fills in {key}, with a value or a placeholder."""
        formula = self.formula and self.formula.format(key=key)
        return replace(self, source=self.source.format(key=key), formula=formula)

    def _select(self, probability: str) -> str:
        return f"SELECT {f'{self.answer}, ' if self.answer else ''}{probability} FROM {self.source}"
