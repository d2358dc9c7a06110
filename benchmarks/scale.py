"""Large files, Dask, many levels and many columns, with the memory that each takes.

`python benchmarks/scale.py 5e7` fits files of that many rows, without the peers, which would hold
them whole. Each fit of a file runs once, in a process of its own, whose peak size is shown; that
includes Python and the libraries, and needs Linux. The files are simulated in a temporary folder.
"""

import concurrent.futures
import itertools
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from timing import alone, best_time, heading, peak_memory, race, row

import symfit_dsl as sf

ROWS, BATCH = 7_000_000, 1_000_000
LINEAR = "y ~ g + poly(x, 2) + x:z + spline(z, knots=4)"
PLAIN = "y ~ g + x + z"
THEIR_LINEAR = "y ~ g + x + I(x**2) + x:z + bs(z, df=7)"
CURVE = "y = a*exp(-k*x) + c*z + d*sin(z) + e0; a ~ g"
PLAIN_CURVE = "y = a*exp(-k*x) + c*z + d*sin(z) + e0"


def simulate(rows, seed=0, levels=5):
    random = np.random.default_rng(seed)
    x, z = random.uniform([[0], [3]], [[4], [10]], (2, rows))
    g = random.integers(levels, size=rows)
    y = (5 + g % 5) * np.exp(-0.7 * x) + 0.3 * z + np.sin(z) + random.normal(0, 0.4, rows)
    labels = pa.array([f"g{level:04}" for level in range(levels)]).take(g)
    return pa.table({"y": y.round(7), "x": x.round(7), "z": z.round(7), "g": labels})


def write(folder, rows):
    schema, paths = simulate(1).schema, (Path(folder, "rows.parquet"), Path(folder, "rows.csv"))
    plain = pa.csv.WriteOptions(quoting_style="none")
    with (
        pa.parquet.ParquetWriter(paths[0], schema) as parquet,
        pa.csv.CSVWriter(paths[1], schema, write_options=plain) as text,
    ):
        for start in range(0, rows, BATCH):
            for writer in (parquet, text):
                writer.write_table(simulate(min(BATCH, rows - start), seed=start))
    return paths


def our_fit(path, formula, options=None, summarise=False):
    fit = sf.fit(formula, path, **(options or {}))
    return str(fit.summary()) and fit.rss if summarise else fit.rss


def whole(path):
    import pandas as pd

    return pd.read_csv(path, engine="pyarrow") if path.suffix == ".csv" else pd.read_parquet(path)


def their_linear(path, formula=THEIR_LINEAR):
    import statsmodels.formula.api as smf

    return smf.ols(formula, whole(path)).fit().ssr


def their_plain(path):
    return their_linear(path, PLAIN)


def their_curve(path):
    from scipy.optimize import curve_fit

    def curve(data, a, k, c, d, e0):
        return a * np.exp(-k * data[0]) + c * data[1] + d * np.sin(data[1]) + e0

    data = whole(path)
    found = curve_fit(
        curve, (data.x.values, data.z.values), data.y.values, np.ones(5), full_output=True
    )
    return found[2]["fvec"] @ found[2]["fvec"]


def measured(call, *arguments):
    import pandas  # noqa: F401  (both sides load these, and neither is timed on it)
    import scipy.optimize  # noqa: F401
    import statsmodels.formula.api  # noqa: F401

    start = time.perf_counter()
    answer = call(*arguments)
    seconds, status = time.perf_counter() - start, Path("/proc/self/status").read_text()
    return seconds, answer, f"{int(re.search(r'VmHWM:.*?([0-9]+)', status)[1]) / 1e3:,.0f} MB"


def apart(*call):
    """The seconds, the answer and the peak memory, in a fresh process."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, *call).result()


def files(rows, with_peers):
    with tempfile.TemporaryDirectory() as folder:
        parquet, text = write(folder, rows)
        cases = [
            ("Linear fit of Parquet", (parquet, LINEAR), "pandas, statsmodels", their_linear),
            ("Linear fit of CSV", (text, PLAIN), "pandas, statsmodels", their_plain),
            ("Nonlinear fit of Parquet", (parquet, PLAIN_CURVE), "pandas, SciPy", their_curve),
            ("Nonlinear fit and summary of Parquet", (parquet, CURVE, {}, True), "", None),
            ("Smooth of Parquet", (parquet, "y ~ smooth(x) + smooth(z) + g"), "", None),
            ("Huber fit of Parquet", (parquet, "y ~ x + z + g", {"loss": "huber"}), "", None),
        ]
        for work, arguments, peer, their_fit in cases:
            seconds, rss, memory = apart(our_fit, *arguments)
            work = f"{work}, {rows:.0e} rows".replace("+0", "")
            if their_fit and with_peers:
                theirs, expected, their_memory = apart(their_fit, arguments[0])
                gap = f"{abs(rss / expected - 1):.0e}"
                row(work, f"{peer} ({their_memory})", theirs, seconds, 2, gap, memory)
            else:
                row(work, "", None, seconds, "1 GB", "", memory)


def on_dask(rows=4_000_000):
    import dask.array as da
    import dask.dataframe as dd

    frame = dd.from_pandas(simulate(rows).to_pandas(), npartitions=8).persist()

    def theirs():
        columns = frame.assign(one=1.0, xx=frame.x**2, xz=frame.x * frame.z)
        design = columns[["one", "x", "xx", "z", "xz"]].to_dask_array(lengths=True)
        return da.linalg.lstsq(design, frame.y.to_dask_array(lengths=True))[0].compute()

    def ours():
        return sf.fit("y ~ poly(x, 2) + z + x:z", frame).params

    race("Linear fit on Dask's threads, 4e6 rows", "dask.array's lstsq", theirs, ours, 2)


def in_memory(rows=10_000_000):
    """The target is a copy of the columns used, and 200 MB."""
    data = simulate(rows).to_pandas().astype({"g": "category"})
    data["w"], data["gappy"] = data.z / 5, data.x.mask(data.index % 100 == 0)
    cases = [
        ("Linear fit", LINEAR, {}),
        ("Weighted fit with gaps and HC3 errors", "y ~ gappy + z", {"weights": "w", "cov": "HC3"}),
        ("Nonlinear fit", PLAIN_CURVE, {}),
        ("Nonlinear fit with a modelled parameter", CURVE, {}),
        ("Huber fit", "y ~ x + z", {"loss": "huber"}),
    ]
    for work, formula, options in cases:
        used = [c for c in data if c in sf.parse(formula).names or c in options.values()]
        target = f"{data[used].memory_usage(index=False).sum() / 1e6 + 200:,.0f} MB"
        start = time.perf_counter()
        memory = peak_memory(lambda f=formula, o=options: sf.fit(f, data, **o).stderr)
        row(
            f"{work}, 1e7 rows in memory", "", None, time.perf_counter() - start, target, "", memory
        )


def many_levels():
    import scipy.sparse
    from sklearn.linear_model import LinearRegression
    from sklearn.preprocessing import OneHotEncoder

    data = simulate(1_000_000, levels=5000).to_pandas()

    def theirs():
        levels = OneHotEncoder(drop="first").fit_transform(data[["g"]])
        design = scipy.sparse.hstack([data[["x", "z"]].to_numpy(), levels], "csr")
        return LinearRegression(tol=1e-10).fit(design, data.y).coef_

    def ours():
        return list(sf.fit("y ~ x + z + g", data).params.values())[1:]

    start = time.perf_counter()
    ours()
    work = "A factor of 5,000 levels, 1e6 rows"
    row(f"{work}, first call", "", None, time.perf_counter() - start, "seconds", "")
    race(work, "scikit-learn, sparse", theirs, ours, 2)
    alone(f"{work}, with summary", lambda: str(sf.fit("y ~ x + z + g", data).summary()), "seconds")


def many_columns():
    import formulaic
    import pandas as pd

    values, widths = np.random.default_rng(0).normal(size=(50, 2100)), itertools.cycle(range(100))

    def fresh(build):
        """A few more columns each time, so that nothing compiled is used again."""
        data = pd.DataFrame(values[:, : 2000 + next(widths)]).add_prefix("x")
        return build("~ " + " + ".join(data.columns), data)

    theirs, ours = (
        best_time(lambda b=b: fresh(b), 0)[0] for b in (formulaic.model_matrix, sf.design_matrix)
    )
    row("Compile 2,000 numeric columns", "formulaic", theirs, ours, 2, "")


def main(rows=None):
    heading()
    files(int(float(rows or ROWS)), with_peers=not rows)
    if not rows:
        for part in (many_columns, many_levels, on_dask, in_memory):
            part()


if __name__ == "__main__":
    main(*sys.argv[1:])
