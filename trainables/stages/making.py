"""Makes one seed's training from a spec. A study's stages and the standalone trainables both come through here."""

from collections.abc import Callable
from typing import Any

from asc.engine.backend import Backend, seeded
from asc.engine.training import Training
from trainables.specs import Kind
from trainables.stages.adapt import adaptation
from trainables.stages.finetune import finetuning
from trainables.stages.inputs import Inputs, Make, Start
from trainables.stages.pretrain import pretraining, specializing

MAKERS: dict[Kind, Callable[[Inputs, Any], Make]] = {
    "pretrain": pretraining,
    "specialize": specializing,
    "adapt": adaptation,
    "finetune": finetuning,
}


def maker(inputs: Inputs) -> Make:
    spec = inputs.pack.spec
    make = MAKERS[spec.kind](inputs, spec)

    def with_user_code(start: Start, seed: int, backend: Backend) -> Training:
        # Whatever a user's code draws, from its constructors on, must follow from the seed.
        with seeded(seed, "construction"):
            training = make(start, seed, backend)
        training.has_user_code = True
        return training

    return with_user_code if spec.users_choices else make
