"""Where candidates come from. A proposal depends only on the seed, its number and the batches before it."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from asc.digest import stream_seed
from asc.errors import InputError
from sweeps.config.search_space import Range, Search, Values

# In batches: Optuna draws at random until it has this many.
STARTUP_BATCHES = 2
MAX_TRIES = 500
"""A search is refused if this many candidates in a row are all beyond its limits."""


def propose(search: Search, told: Sequence[tuple[Values, float]], numbers: range) -> list[Values]:
    """`told` holds every earlier candidate with its score, where higher is better."""
    if search.settings.sampler == "grid":
        return _from_grid(search, numbers)
    return _from_optuna(search, told, numbers) if search.settings.sampler == "optuna" else at_random(search, numbers)


def budget_of(search: Search) -> int:
    """A grid may have fewer points within the limits than the budget allows."""
    if search.excess and search.settings.sampler == "grid":
        return len(_from_grid(search, range(search.budget)))
    return search.budget


def at_random(search: Search, numbers: range) -> list[Values]:
    def draws(number: int) -> Iterator[Values]:
        for attempt in itertools.count():
            stream = f"{number} again {attempt}" if attempt else str(number)
            yield {
                name: searched.at(random.Random(stream_seed(search.settings.sampler_seed, f"{stream} {name}")).random())
                for name, searched in search.space.items()
            }

    return [next(_within_limits(search, draws(number))) for number in numbers]


def _within_limits(search: Search, candidates: Iterable[Values]) -> Iterator[Values]:
    """Yields the candidates that meet the limits. It refuses a search in which none of the first ones does."""
    found, excess = False, []
    for tried, values in enumerate(candidates, 1):
        if not (search.excess and (excess := search.excess(values))):
            found = True
            yield values
        elif not found and tried == MAX_TRIES:
            break
    if not found:
        raise InputError(
            "No candidate of search.space was found within the limits. The last that was tried has:", excess
        )


def _from_grid(search: Search, numbers: range) -> list[Values]:
    """Goes through the grid in a shuffled order, so that a budget below its size still covers all of its ranges."""
    steps = {name: searched.steps(search.settings.points) for name, searched in search.space.items()}
    generator, size = random.Random(search.settings.sampler_seed), math.prod(map(len, steps.values()))

    def points() -> Iterator[Values]:
        taken: set[int] = set()
        while len(taken) < size:
            if (place := generator.randrange(size)) not in taken:
                taken.add(place)
                values = {}
                for name, choices in steps.items():
                    place, index = divmod(place, len(choices))
                    values[name] = choices[index]
                yield values

    return list(itertools.islice(_within_limits(search, points()), numbers.start, numbers.stop))


def _from_optuna(search: Search, told: Sequence[tuple[Values, float]], numbers: range) -> list[Values]:
    """Its study is rebuilt from the journal for each batch, so a resumed search asks what an unbroken one would."""
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

    def distribution(own: Range) -> BaseDistribution:
        if own.choices:
            return CategoricalDistribution(range(len(own.choices)))
        if own.whole:
            return IntDistribution(math.ceil(own.low), math.floor(own.high), log=own.log)
        return FloatDistribution(own.low, own.high, log=own.log)

    def value(own: Range, drawn: Any) -> Any:
        return own.choices[drawn] if own.choices else own.tidy(drawn)

    space, distributions = search.space, {name: distribution(own) for name, own in search.space.items()}
    seed = stream_seed(search.settings.sampler_seed, f"batch from {numbers.start}") % 2**32
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        # The last two are named because their defaults have changed between Optuna's versions.
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=STARTUP_BATCHES * search.batch, multivariate=True, constant_liar=True
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for values, score in told:
            params = {
                name: own.choices.index(values[name]) if own.choices else values[name] for name, own in space.items()
            }
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=score))
        asked = [study.ask(distributions).params for _ in numbers]
    finally:
        optuna.logging.set_verbosity(verbosity)
    proposed = [{name: value(own, params[name]) for name, own in space.items()} for params in asked]
    # Optuna knows nothing of the limits, so a random candidate within them takes the place of one beyond.
    return [
        at_random(search, range(number, number + 1))[0] if search.excess and search.excess(values) else values
        for number, values in zip(numbers, proposed, strict=True)
    ]
