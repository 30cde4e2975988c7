"""What reads the text runs on a batch at a time, and must not depend on the batch's types."""

import duckdb
import pytest

from corpusops.errors import RecipeError
from tests.curation.building import ask, built
from tests.helpers import write_shard

KEPT = "select line - 1 from documents where copies > 0"


def sheet(folder, codes):
    rows = [f"{at},{code},{'word ' * 20}" for at, code in enumerate(codes, 1)]
    return write_shard(folder / "in/a.csv", "\n".join(["n,code,text", *rows]))


def by_duckdb(file, where):
    return duckdb.sql(f"select n from read_csv('{file}') where {where}").fetchall()


def test_a_field_beside_the_text_stops_where_a_batchs_type_would_decide(tmp_path):
    file = sheet(tmp_path, [10, 9] * 10 + ["abc"])
    where = "case when code < '5' then length(text) > 1 else false end"
    with pytest.raises(RecipeError, match="code::varchar"):
        built(tmp_path, web={"where": where}, segment_bytes=500)
    data = built(tmp_path, web={"where": where.replace("code", "code::varchar")}, segment_bytes=500)
    assert ask(data, KEPT) == by_duckdb(file, where)


@pytest.mark.parametrize(
    ("where", "columns"),
    [("code > 9", []), ("code > '9'", ["code"]), ("length(code || text) > 101", [])],
)
def test_a_cell_that_is_joined_into_the_text_is_still_a_number(tmp_path, where, columns):
    file = sheet(tmp_path, [10, 9, 200, 3])
    data = built(tmp_path, web={"text": "{code} {text}", "where": where, "columns": columns})
    assert ask(data, KEPT) == by_duckdb(file, where)
