"""Random formulas and damaged saved fits, under caps on memory and time.

    python tests/fuzz.py formulas|saved SECONDS [SEED]

It prints each input that gives anything but a result or a SymfitError, and fails if there is one.
Keep such an input in test_fuzz.py.
"""

import copy
import inspect
import json
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from saved_models import FOLDER, table

import symfit_dsl as sf
from symfit_dsl.export.saved import _checksum
from symfit_dsl.terms import registry

MOST_BYTES, MOST_SECONDS = 4 << 30, 60
LIMITS = sf.Limits(length=2000, size=2000, columns=200, degree=12)
DATA = {name: values[:40] for name, values in table().items()}

COLUMNS = ["x", "z", "w"] * 5 + ["g", "on", "dose", "year", "day", "u", "`x`"]
ODD_NAMES = ["y", "unit", "a", "pi", "e", "θ", "."]
CONSTANTS = ["0", "1", "2", "3", "5", "0.5", "-1", "1e308", "1e-320", "1e9", "True", "[]", "[1, 2]"]
CONSTANTS += ['"cv"', '"all"', '"a"', '""', '"sum"', '"gaussian"', "[[1], [2]]", "[0.3, 1, 2, 4]"]
OPERATORS = ["+"] * 8 + ["*", "*", "*", "-", "/", "^", ":", "%in%", "<", "==", "&", "|"]
TERMS = sorted(name for name, entry in registry.CALLABLE.items() if isinstance(entry, type))
CHARACTERS = "xy ~=+-*/^:(),;`'\"\\#\n\t\x00[]<>!01.e²θ\ud800"
VALUES = [None, True, 0, -1, 3, 10**9, 10**400, 0.5, 1e308, "", "x", "y ~ x", [], [[]], [0], {}]
VALUES += [{"float": "nan"}, {"float": "inf"}, [1.0] * 50, [["x", "number"]]]


def expression(rng, depth, names):
    draw = rng.random()
    if depth <= 0 or draw < 0.2:
        return rng.choice(names if rng.random() < 0.92 else CONSTANTS + ODD_NAMES)
    if draw < 0.55:
        operands = (expression(rng, depth - 1, names) for _ in range(2))
        return rng.choice(["{}", "({})"]).format(f" {rng.choice(OPERATORS)} ".join(operands))
    is_term = rng.random() < (0.7 if names is COLUMNS else 0.1)
    function = rng.choice(TERMS if is_term else sorted(registry.CALLABLE))
    parts = [expression(rng, depth - 2, names) for _ in range(rng.choice([0, 2, 2] + [1] * 15))]
    if is_term:
        options = list(inspect.signature(registry.CALLABLE[function]).parameters)[1:] or ["k"]
        for option in rng.sample(options, min(len(options), rng.choice([0, 0, 1, 1, 2]))):
            value = rng.choice(["2", "3", "4", "True"] * 4 + CONSTANTS + ["g", "z"])
            parts.append(f"{option}={value}")
    return f"{function}({', '.join(parts)})"


def mutated(rng, text):
    at = rng.randrange(len(text))
    added = rng.choice([rng.choice(CHARACTERS), "", text[at : at + 3] * rng.choice([2, 50, 500])])
    return text[:at] + added + text[at + rng.randrange(3) :]


def formula(rng):
    left = rng.choice(["y"] * 8 + ["log(y)", "[y, u]", "", expression(rng, 2, COLUMNS)])
    if rng.random() < 0.65:
        text = f"{left} ~ {expression(rng, rng.choice([1, 2, 3]), COLUMNS)}"
    else:
        text = f"{left} = a*{expression(rng, 3, ['x', 'x', 'z', 'a', 'b', 'k'])}"
        while rng.random() < 0.4:
            text += f"; {rng.choice('aaabku')} {rng.choice('~~~=>')} {expression(rng, 2, COLUMNS)}"
    return mutated(rng, text) if rng.random() < 0.15 else text


def use_formula(text):
    parsed = sf.parse(text, limits=LIMITS)
    assert sf.parse(str(parsed)) == parsed
    fit = sf.fit(text, DATA, limits=LIMITS)
    fit.interval(DATA, outside="allow")
    str(fit.summary())
    fit.export("c")


def saved(rng):
    """The name of a file, and the changes to make to it."""
    path = rng.choice(sorted(FOLDER.parent.glob("*/*.json")))
    content, changes = json.loads(path.read_bytes()), []
    for _ in range(rng.choice([1, 1, 2])):
        node, keys = content, []
        while isinstance(node, dict | list) and node and (not keys or rng.random() < 0.8):
            keys.append(rng.choice(list(node) if isinstance(node, dict) else range(len(node))))
            node = node[keys[-1]]
        like = [mutated(rng, node)] if isinstance(node, str) and node else []
        like += [node[1:], node * 2] if isinstance(node, list) else []
        changes.append((keys, rng.choice(like if like and rng.random() < 0.5 else VALUES)))
    return path.relative_to(FOLDER.parent).as_posix(), sorted(changes, key=lambda c: -len(c[0]))


def use_saved(case):
    """The checksum is made right, since it would otherwise stop every change."""
    name, changes = case
    content = json.loads((FOLDER.parent / name).read_bytes())
    for (*keys, last), value in changes:
        node = content
        for key in keys:
            node = node[key]
        node[last] = copy.deepcopy(value)
    content["checksum"] = _checksum({k: v for k, v in content.items() if k != "checksum"})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "fit.json").write_text(json.dumps(content))
        fit = sf.load(Path(folder, "fit.json"))
    (fit.transform if isinstance(fit, sf.Map) else fit.predict)(DATA, outside="allow")


KINDS = {"formulas": (formula, use_formula), "saved": (saved, use_saved)}


def too_long(*_):
    raise TimeoutError(f"over {MOST_SECONDS} s")


def main(kind, seconds, seed="0"):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGALRM, too_long)
    warnings.simplefilter("error")
    (make, use), rng, end = KINDS[kind], random.Random(seed), time.monotonic() + float(seconds)
    places, tried, accepted = set(), 0, 0
    while time.monotonic() < end:
        case, tried = make(rng), tried + 1
        signal.alarm(MOST_SECONDS)
        try:
            use(case)
            accepted += 1
        except sf.SymfitError as error:
            str(error)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((f for f in reversed(frames) if "symfit_dsl" in f.filename), frames[-1])
            if (place := f"{Path(frame.filename).name}:{frame.lineno}") not in places:
                places.add(place)
                print(f"{case!a}\n    {place}: {error!a:.200}", flush=True)
        signal.alarm(0)
    print(f"{tried:,} tried, {accepted:,} accepted, {len(places)} faults")
    return bool(places)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
