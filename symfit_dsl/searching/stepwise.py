"""Stepwise polynomial regression: pools of candidates are searched until none does better."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from symfit_dsl.errors import listed
from symfit_dsl.progress import progress
from symfit_dsl.searching.candidates import Candidates, Space, Term, new_origins
from symfit_dsl.searching.descent import Descent
from symfit_dsl.searching.found import Found, Step
from symfit_dsl.searching.inputs import Frame, Readings
from symfit_dsl.searching.judges import Judge
from symfit_dsl.searching.leverage import charge
from symfit_dsl.searching.pool import Choice, Pool
from symfit_dsl.searching.price import Price
from symfit_dsl.searching.screen import Screen

_WHOLE = 300  # columns, up to which one pool holds every candidate
_NOMINATED = 450  # columns in a pool, besides the model's own
_MOST_POOLS = 30
_FOR_PLAIN_POWERS = 2.5  # terms, by which powers about new origins must do better
_ALARMING = 4  # times a term's price: its charge if one row has about a third of its column
_FOR_A_LAW = 4  # times lower PRESS, for a longer model to stand although it is charged


class _Visit(NamedTuple):
    terms: frozenset[Term]
    rss: float
    score: float


class Stepwise:
    """`criterion` is "bic", "aic", "press" or, with such rows, "validation"."""

    def __init__(
        self,
        frame: Frame,
        space: Space,
        criterion: str,
        validation: Readings | None,
        max_terms: int,
    ) -> None:
        self._frame, self._space, self._readings = frame, space, frame.readings
        self._criterion, self._validation, self._max_terms = criterion, validation, max_terms
        self._candidates = Candidates(frame, space, validation, {})
        bayesian, known = criterion in ("bic", "validation"), frame.job.options.known_sigma
        count = max(self._candidates.count, 1)
        self._price = Price(frame.readings, count, max_terms, bayesian, known)
        self._path: list[_Visit] = []
        self._best: Choice
        self._charge: Callable[[Term], float] | None = None
        self._passed_over: Sequence[str] = ()

    def run(self) -> Found:
        for _ in progress(self._search(), "Searching"):
            pass
        terms = sorted(self._path[-1].terms, key=self._candidates.simplicity)
        name = {"press": "PRESS", "validation": "validation RMSE"}.get(self._criterion)
        name = name or "extended " * self._price.is_extended + self._criterion.upper()
        notes = [("Search", f"stepwise by {name}, among {self._candidates.count:,} candidates")]
        if len(terms) >= self._max_terms:
            notes.append(("Stopped", f"at max_terms={self._max_terms}. More terms may fit better"))
        if self._passed_over:
            notes.append(("Passed over", f"{listed(self._passed_over)}, as resting on few rows"))
        if self._candidates.skipped:
            notes.append(("Skipped", f"{listed(self._candidates.skipped, 12)}, for their values"))
        texts = [self._candidates.written(term, terms) for term in terms]
        return Found(texts, [], name, list(self._steps()), notes)

    def _search(self) -> Iterator[None]:
        """Yields at each step, for the progress bar."""
        yield from self._descend()
        if origins := new_origins(self._frame, self._space):
            plain, path = self._best, self._path
            self._candidates = Candidates(self._frame, self._space, self._validation, origins)
            yield from self._descend()
            margin = _FOR_PLAIN_POWERS * self._price.of_next(len(plain.terms))
            if plain.cost < self._best.cost + margin:
                self._best, self._path, self._candidates = plain, path, plain.pool.candidates
        if self._criterion in ("press", "validation"):
            yield from self._judge(self._best.pool)
        else:
            yield from self._beware()

    def _beware(self) -> Iterator[None]:
        """If some terms rest on a few rows, search again with a charge for such terms. A true
        law of skewed inputs has them too, but it has a lower PRESS, and is short or near exact."""
        bold, path, terms = self._best, self._path, self._path[-1].terms
        self._charge = charged = functools.cache(
            lambda term: charge(term, self._candidates, self._readings, self._price.unit)
        )
        if max(map(charged, terms), default=0) < _ALARMING * self._price.unit:
            return
        yield from self._descend()
        bold_press, wary_press = (
            Judge(each.pool, self._readings, None).scores([each.terms])[0]
            for each in (bold, self._best)
        )
        is_short = len(bold.subset.chosen) <= len(self._best.subset.chosen)
        if bold_press * (1 if is_short else _FOR_A_LAW) < wary_press:
            self._best, self._path = bold, path
        self._passed_over = self._texts(filter(charged, terms - self._path[-1].terms))

    def _descend(self) -> Iterator[None]:
        candidates = self._candidates
        screen = Screen(candidates, self._readings) if candidates.columns > _WHOLE else None
        terms: frozenset[Term] = frozenset()
        self._path = []
        for _ in range(_MOST_POOLS):
            pool = self._pool(self._nominees(screen, terms) if screen else candidates.terms())
            self._best = pool.choose([pool.numbers[term] for term in terms])
            if not self._path:
                self._record(self._best, self._best.criterion)
            for better in Descent(pool).improvements(self._best):
                self._best = better
                self._record(better, better.criterion)
                yield
            if not screen or terms == self._path[-1].terms:
                return
            terms = self._path[-1].terms

    def _pool(self, terms: Iterable[Term]) -> Pool:
        return Pool(self._candidates, terms, self._readings, self._price, self._charge)

    def _nominees(self, screen: Screen, terms: frozenset[Term]) -> set[Term]:
        """The model, and as many promising terms as a pool has room for, with all they need."""
        candidates, model = self._candidates, sorted(terms)
        singles, heads = screen.nominees(model, self._price.of_next(len(model)))
        near = sorted(set().union(*map(candidates.neighbours, model)), key=candidates.simplicity)
        offers = itertools.zip_longest(
            map(candidates.family, heads),
            map(candidates.family, model),
            ({term} for term in singles),
            ({term} for term in reversed(singles)),
            ({term} for term in near),
        )
        chosen, room = self._completed([*terms, *candidates.alone]), _NOMINATED
        for offer in filter(None, itertools.chain.from_iterable(offers)):
            new = self._completed(offer) - chosen
            if (width := sum(map(candidates.width, new))) <= room:
                chosen |= new
                room -= width
        return chosen

    def _completed(self, terms: Iterable[Term]) -> set[Term]:
        return {each for term in terms for each in (term, *self._candidates.needs(term))}

    def _judge(self, pool: Pool) -> Iterator[None]:
        """Go back to the best model so far by the judge's lights, and on from there."""
        visited = frozenset().union(*(visit.terms for visit in self._path))
        if not visited <= pool.numbers.keys():
            pool = self._pool(self._completed([*visited, *pool.terms]))
        judge = Judge(pool, self._readings, self._validation)
        models = [[pool.numbers[term] for term in visit.terms] for visit in self._path]
        scores = judge.scores(models).tolist()
        best = min(range(len(models)), key=lambda i: (scores[i], len(models[i])))
        self._path = [self._path[i]._replace(score=scores[i]) for i in range(best + 1)]
        for choice, score in judge.improvements(pool.choose(models[best]), scores[best]):
            self._record(choice, score)
            yield

    def _record(self, choice: Choice, score: float) -> None:
        terms = frozenset(choice.pool.terms[term] for term in choice.terms)
        self._path.append(_Visit(terms, choice.rss, score))

    def _steps(self) -> Iterator[Step]:
        before: frozenset[Term] = frozenset()
        for terms, rss, score in self._path:
            added, dropped = self._texts(terms - before), self._texts(before - terms)
            action = "swap" if added and dropped else "add" if added else "drop" if dropped else ""
            size = len(self._readings.pinned) + sum(map(self._candidates.width, terms))
            if held := self._validation:
                score = math.sqrt(
                    score / (held.count if held.roots is None else held.roots @ held.roots)
                )
            yield Step(action or "start", " + ".join(added), " + ".join(dropped), size, rss, score)
            before = terms

    def _texts(self, terms: Iterable[Term]) -> Sequence[str]:
        return list(map(self._candidates.text, sorted(terms, key=self._candidates.simplicity)))
