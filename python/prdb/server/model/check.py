"""Looks for contradictions in all of the model that the caller may see."""

import json

from prdb.inference import posterior
from prdb.inference.decode import LineageReader
from prdb.server.boundary import sql_errors
from prdb.server.limits import new_budget
from prdb.server.model.components import Components
from prdb.server.model.factors import FoundFactors
from prdb.server.model.load import assemble
from prdb.server.model.memory import Held
from prdb.server.model.observations import Observation
from prdb.server.model.settings import FOR_LOOKUPS, settings
from prdb.server.request import Slot
from prdb.server.spi import prepared

# Of the whole model, the first variable of each factor is enough. A hidden variable goes with its row.
_VARIABLES = """
SELECT (rv).tbl::oid AS tbl, CASE WHEN NOT prdb.is_gate((rv).col) THEN (rv).col END AS col, array_agg((rv).key) AS keys
FROM prdb.factor_rv JOIN pg_class ON pg_class.oid = (rv).tbl
WHERE ((rv).tbl = $1 OR $1 IS NULL AND pos = 1) AND NOT pg_is_other_temp_schema(relnamespace)
GROUP BY 1, 2 ORDER BY 1, 2
"""
_COLUMNS = ("problem", "factors", "observations", "rows")


@sql_errors
def check_model(table: int | None) -> str:
    """The rows of prdb.check_model as JSON."""
    budget = new_budget()
    with Held(budget) as held, settings(FOR_LOOKUPS):
        components = Components([], held, skip_hidden=True)
        for row in prepared(_VARIABLES, "oid").execute([table]):
            components.reach(Slot(row["tbl"], row["col"]), row["keys"])
        for observation in components.candidates.take_all(None if table is None else [table]):
            components.include(observation)
        components.close()
        found = FoundFactors(components)
        seen = [observation for observation in components.observations if _is_visible(observation, components, found)]
        loaded = assemble(LineageReader(budget), components, found, seen)
    faults = map(loaded.fault, posterior.contradictions(loaded.model, budget))
    rows = [(fault.message, list(fault.factors), list(fault.observations), fault.rows) for fault in faults]
    rows += [(message, [], [name], []) for name, message in components.candidates.broken.items()]
    return json.dumps([dict(zip(_COLUMNS, row, strict=True)) for row in rows], ensure_ascii=False)


def _is_visible(observation: Observation, components: Components, found: FoundFactors) -> bool:
    """Without all of its factors, a variable may seem to have fewer values than it has."""
    return all(
        components.is_readable(slot) and not found.hides_factor_of(slot, keys)
        for slot, keys in observation.keys.items()
    )
