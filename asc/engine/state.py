"""A lane's whole state as named tensors, so that training can go on from any iteration to the same bits."""

import torch

from asc.engine.attributes import load_attributes, save_attributes
from asc.engine.lanes import Lane
from asc.engine.training import Weights

TERMS = "terms"


def save_state(lane: Lane) -> Weights:
    training = lane.training
    # Within an epoch, the buffers are not saved but drawn again, from the streams as the epoch found them.
    streams = training.stream_states() | (training.streams_at_epoch_start if training.schedule else {})
    with lane.between_steps():
        sections = {
            "position": {"epoch": torch.tensor(training.epoch), "iteration": torch.tensor(training.position)},
            "streams": streams,
            "losses": training.loss_sums,
            TERMS: training.term_sums,
            "extra": training.extra_state(),
        }
        if training.has_user_code:
            sections["python"] = {"attributes": save_attributes(training.modules)}
        sections |= {f"module{at}": module.state_dict() for at, module in enumerate(training.modules)}
        for at, optimiser in enumerate(training.optimisers):
            sections |= {f"optimiser{at}.{index}": state for index, state in enumerate(optimiser.states)}
        return {
            f"{section}/{name}": tensor.cpu().clone(memory_format=torch.contiguous_format)
            for section, own in sections.items()
            for name, tensor in own.items()
        }


def load_state(lane: Lane, state: Weights) -> None:
    """Restores a lane in place, because the lane's graphs hold the tensors' addresses."""
    training = lane.training

    def section(prefix: str) -> Weights:
        return {
            name.removeprefix(f"{prefix}/"): value for name, value in state.items() if name.startswith(f"{prefix}/")
        }

    streams = section("streams")
    for name, saved in streams.items():
        training.stream(name).set_state(saved)
    with lane.between_steps():
        for at, module in enumerate(training.modules):
            module.load_state_dict(section(f"module{at}"))
        for at, optimiser in enumerate(training.optimisers):
            for index, tensors in enumerate(optimiser.states):
                for name, saved in section(f"optimiser{at}.{index}").items():
                    tensors[name].copy_(saved)
        if "python/attributes" in state:
            load_attributes(training.modules, state["python/attributes"])
        training.load_extra_state(section("extra"))
        training.epoch = int(state["position/epoch"])
        if iteration := int(state["position/iteration"]):
            training.begin_epoch()
            training.seek(iteration)
            for name, total in section("losses").items():
                training.loss_sums[name].copy_(total)
            for name, total in section(TERMS).items():
                training.term_sums[name].copy_(total)
