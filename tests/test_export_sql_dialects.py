"""The dialects whose databases the tests cannot run: parsed by SQLGlot, then run on DuckDB."""

import contextlib

import pytest
from hypothesis import given, settings
from sql_databases import Database, import_driver
from test_export_sql import (
    EXTREME_MODELS,
    assert_values_close,
    convert_inputs,
    fit_columns,
    fit_extreme_model,
    fit_nested_model,
    list_exportable_cases,
)
from test_export_sql_properties import create_printer, expressions

import symfit_dsl as sf

SQLGLOT_DIALECTS = {"sqlserver": "tsql", "bigquery": "bigquery"}


def parse_export(source, dialect):
    query = f"SELECT\n{source}FROM inputs ORDER BY row_index"
    return import_driver("sqlglot").parse_one(query, read=SQLGLOT_DIALECTS[dialect])


def translate_to_duckdb(source, dialect):
    """DuckDB compares text exactly, joins it with ||, and has a FLOAT of single precision."""
    parse_export(source, dialect)
    # SQLGlot parses these lateral joins, but mistranslates them.
    for old, new in [("UNNEST([STRUCT(", "(SELECT "), (")]) AS", ") AS"), ("APPLY", "JOIN")]:
        source = source.replace(old, new)
    query = parse_export(source, dialect)
    nodes = import_driver("sqlglot").exp
    for node in list(query.find_all(nodes.Collate, nodes.Add, nodes.Cast))[::-1]:
        if isinstance(node, nodes.Collate):
            node.replace(node.this)
        elif isinstance(node, nodes.Cast):
            node.set("to", nodes.DataType.build("double") if node.is_type("float") else node.to)
        elif isinstance(node.expression, nodes.National | nodes.Chr | nodes.Anonymous):
            node.replace(nodes.DPipe(this=node.this, expression=node.expression))
    return query.sql("duckdb").replace("NCHAR(", "CHR(")


def measure_case_depth(query):
    nodes = import_driver("sqlglot").exp

    def count_enclosing_cases(node):
        is_case = isinstance(node, nodes.Case | nodes.Nullif)
        return is_case + count_enclosing_cases(node.parent) if node else 0

    return max(map(count_enclosing_cases, query.find_all(nodes.Case, nodes.Nullif)))


def list_checked_models():
    """Yield the name, fit, export options, input columns and expected values of each model."""
    for key in ("angles", "rarer", "steps", "network", "conditions", "date", "levels", "gradients"):
        case = list_exportable_cases()[key]
        yield key, case.fit, case.options, convert_inputs(case.fit, case.inputs), case.expected
    for key in EXTREME_MODELS.keys() - {"tiny inputs"}:  # SQL Server has no subnormal numbers.
        fit, data = fit_extreme_model(key)
        yield key, fit, {}, data, fit.predict(data)
    fit, data = fit_nested_model(2)
    yield "nested", fit, {}, data.to_dict("list"), fit.fitted


@pytest.mark.parametrize("dialect", SQLGLOT_DIALECTS)
def test_translated_export_has_the_expected_values(dialect):
    with contextlib.closing(Database("duckdb")) as database:
        for key, fit, options, columns, expected in list_checked_models():
            query = translate_to_duckdb(fit.export("sql", dialect=dialect, **options), dialect)
            database.create_inputs(columns)
            actual = database.run_query(query)
            assert_values_close(actual, expected, 1e-7 if options else 1e-12, key)


@settings(max_examples=15)
@given(expressions)
def test_sql_server_nests_case_within_its_limit(expression):
    source = create_printer(expression, "sqlserver").source()
    assert measure_case_depth(parse_export(source, "sqlserver")) <= 10


def test_sql_server_names_deeply_nested_conditions(data):
    terms = "".join(f"where(z > {1 + i / 10}, " for i in range(14)) + "x" + ", 1) + w" * 14
    source = sf.fit(f"y ~ I({terms})", data).export("sql", dialect="sqlserver")
    assert "CROSS APPLY" in source
    assert measure_case_depth(parse_export(source, "sqlserver")) <= 10


@pytest.mark.parametrize(
    "dialect, name, level",
    [
        ("sqlserver", r"[a]]'\]", r"N'it''s\' + NCHAR(10) + N'|'"),
        ("bigquery", r"`a]'\\`", r"'it\'s\\\n'"),
    ],
)
def test_names_and_levels_are_escaped(dialect, name, level):
    data = {"a]'\\": ["it's\\\n", "b"] * 2, "y": [1.0, 2, 3, 4]}
    source = sf.fit("y ~ .", data).export("sql", dialect=dialect)
    assert name in source
    assert level in source


def test_bigquery_results_have_valid_names():
    source = fit_columns("y ~ a + b", "yab").export("sql", dialect="bigquery", what="gradient")
    assert parse_export(source, "bigquery").named_selects == ["dy_da", "dy_db"]
