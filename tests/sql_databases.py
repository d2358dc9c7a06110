"""Running a SQL export on a table in each database.

`.ci/databases.sh` starts the servers and sets the environment variables that locate them.
"""

import contextlib
import importlib
import math
import os
import sqlite3

import numpy as np
import pytest

DIALECT_BY_DATABASE = {
    "sqlite": "ansi",
    "duckdb": "ansi",
    "postgresql": "ansi",
    "mysql": "mysql",
}


def skip_unless_in_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def import_driver(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return skip_unless_in_ci(f"{name} is not installed")


def get_server_location(variable):
    return os.environ.get(variable) or skip_unless_in_ci(f"{variable} is not set")


def connect_sqlite():
    connection = sqlite3.connect(":memory:")
    try:
        connection.execute("SELECT exp(1)")
    except sqlite3.OperationalError:
        connection.close()
        skip_unless_in_ci("this SQLite has no mathematical functions")
    return connection


def connect_duckdb():
    return import_driver("duckdb").connect(config={"threads": 1})


def connect_postgresql():
    directory = get_server_location("SYMFIT_TEST_POSTGRESQL_DIRECTORY")
    return import_driver("psycopg").connect(
        host=directory, port=5432, user="postgres", dbname="postgres", autocommit=True
    )


def connect_mysql():
    socket = get_server_location("SYMFIT_TEST_MYSQL_SOCKET")
    connection = import_driver("pymysql").connect(unix_socket=socket, user="root", autocommit=True)
    connection.query("CREATE DATABASE IF NOT EXISTS symfit_test CHARACTER SET utf8mb4")
    connection.select_db("symfit_test")
    return connection


CONNECTORS = {
    "sqlite": connect_sqlite,
    "duckdb": connect_duckdb,
    "postgresql": connect_postgresql,
    "mysql": connect_mysql,
}


class Database:
    def __init__(self, name):
        self.name, self.dialect = name, DIALECT_BY_DATABASE[name]
        self.connection = CONNECTORS[name]()
        self.cursor = self.connection.cursor()

    def close(self):
        self.connection.close()

    def quote_name(self, name):
        quote = "`" if self.name == "mysql" else '"'
        return quote + name.replace(quote, quote * 2) + quote

    def format_value(self, value):
        """Return a literal that preserves NaN and infinity, where the database has them."""
        if isinstance(value, str):
            text = value.replace("\\", "\\\\") if self.name == "mysql" else value
            return "'" + text.replace("'", "''") + "'"
        if value is None or isinstance(value, int):
            return "NULL" if value is None else str(value)
        if self.name in ("duckdb", "postgresql"):
            return f"CAST('{value}' AS DOUBLE PRECISION)"
        if math.isinf(value) and self.name == "sqlite":
            return "9e999" if value > 0 else "-9e999"
        return f"{value:.17e}" if math.isfinite(value) else "NULL"

    def create_inputs(self, columns, types=None):
        """Create the table `inputs`. Integers stay integers, as they would in a user's table."""
        columns = {name: np.asarray(values, dtype=object) for name, values in columns.items()}
        types = {name: infer_type(values) for name, values in columns.items()} | (types or {})
        definitions = "".join(f", {self.quote_name(name)} {types[name]}" for name in columns)
        rows = (
            f"({', '.join(map(self.format_value, [index, *row]))})"
            for index, row in enumerate(zip(*columns.values(), strict=True))
        )
        self.cursor.execute("DROP TABLE IF EXISTS inputs")
        self.cursor.execute(f"CREATE TEMPORARY TABLE inputs (row_index INTEGER{definitions})")
        self.cursor.execute(f"INSERT INTO inputs VALUES {', '.join(rows)}")

    def run_query(self, query):
        """Return the results as an array with NaN for NULL, and require all others to be finite."""
        self.cursor.execute(query)
        rows = self.cursor.fetchall()
        values = [value for row in rows for value in row if value is not None]
        assert all(isinstance(value, float) and math.isfinite(value) for value in values), values
        if self.name == "mysql":  # In an INSERT or UPDATE, a warning would be an error.
            assert not self.connection.show_warnings()
        return np.array(rows, dtype=float).squeeze(axis=1 if len(rows[0]) == 1 else ())

    def evaluate_expression(self, expression, columns, types=None):
        self.create_inputs(columns, types)
        return self.run_query(f"SELECT\n{expression}FROM inputs ORDER BY row_index")

    def evaluate_fit(self, fit, columns, types=None, **options):
        expression = fit.export("sql", dialect=self.dialect, **options)
        return self.evaluate_expression(expression, columns, types)


def infer_type(values):
    types = {type(value) for value in values if value is not None}
    if str in types:
        return "TEXT"
    return "BOOLEAN" if types == {bool} else "BIGINT" if types == {int} else "DOUBLE PRECISION"


@pytest.fixture(scope="module", params=CONNECTORS)
def database(request):
    with contextlib.closing(Database(request.param)) as opened:
        yield opened
