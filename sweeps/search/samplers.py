"""Where candidates come from. A proposal depends only on the seed, its number and the batches before it."""

import math
import random
from collections.abc import Sequence
from typing import Any

from asc.digest import stream_seed
from sweeps.config.search_space import Range, Search, Values

# In batches: Optuna draws at random until it has this many.
STARTUP_BATCHES = 2


def propose(search: Search, told: Sequence[tuple[Values, float]], numbers: range) -> list[Values]:
    """`told` holds every earlier candidate with its score, where higher is better."""
    if search.settings.sampler == "grid":
        return _from_grid(search, numbers)
    return _from_optuna(search, told, numbers) if search.settings.sampler == "optuna" else at_random(search, numbers)


def at_random(search: Search, numbers: range) -> list[Values]:
    def share(number: int, name: str) -> float:
        return random.Random(stream_seed(search.settings.sampler_seed, f"{number} {name}")).random()

    return [{name: own.at(share(number, name)) for name, own in search.space.items()} for number in numbers]


def _from_grid(search: Search, numbers: range) -> list[Values]:
    """In a shuffled order, so that a budget below the grid's size still covers all of its ranges."""
    steps = {name: own.steps(search.settings.points) for name, own in search.space.items()}
    generator, places = random.Random(search.settings.sampler_seed), dict[int, None]()
    size = math.prod(map(len, steps.values()))
    while len(places) < numbers.stop:
        places[generator.randrange(size)] = None
    proposals = []
    for place in list(places)[numbers.start :]:
        values = {}
        for name, own in steps.items():
            place, at = divmod(place, len(own))
            values[name] = own[at]
        proposals.append(values)
    return proposals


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
    return [{name: value(own, params[name]) for name, own in space.items()} for params in asked]
