"""SGD, Adam, AdamW and Muon.

These call torch's fused update functions directly. The `torch.optim` classes around the same
functions import the compiler when first constructed, which takes longer than a short run.
"""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from thimble.training.config import TrainingConfig

NEWTON_SCHULZ_STEPS = 3
ADAMW_TO_MUON_LR_RATIO = 1 / 3


class Optimizer:
    def __init__(self, network: nn.Module, config: TrainingConfig, dtype: torch.dtype) -> None:
        self.config, self.dtype = config, dtype
        self.parameters: list[Tensor] = [
            parameter for parameter in network.parameters() if parameter.requires_grad
        ]
        # Muon suits hidden weight matrices. The output layer, biases and norms go to AdamW.
        matrices = [parameter for parameter in self.parameters if parameter.ndim > 1]
        self.muon_parameters = matrices[:-1] if config.optimizer == "muon" else []
        self.other_parameters = [
            parameter
            for parameter in self.parameters
            if not any(parameter is matrix for matrix in self.muon_parameters)
        ]

        adam_parameters = [] if config.optimizer == "sgd" else self.other_parameters
        self.muon_momenta = [torch.zeros_like(parameter) for parameter in self.muon_parameters]
        self.momenta = [torch.zeros_like(parameter) for parameter in self.other_parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in adam_parameters]
        self.step_counts = [parameter.new_zeros(()) for parameter in adam_parameters]

    def get_state(self) -> list[Tensor]:
        return [*self.muon_momenta, *self.momenta, *self.second_moments, *self.step_counts]

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Update the parameters from their gradients, and clear the gradients."""
        match self.config.optimizer:
            case "sgd":
                self._step_sgd(lr)
            case "adam" | "adamw":
                self._step_adam(lr, self.config.weight_decay)
            case "muon":
                self._step_muon(lr)
                self._step_adam(lr * ADAMW_TO_MUON_LR_RATIO, weight_decay=0)
        for parameter in self.parameters:
            parameter.grad = None

    def _step_sgd(self, lr: float) -> None:
        sgd(
            self.other_parameters,
            _get_gradients(self.other_parameters),
            list(self.momenta),
            lr=lr,
            momentum=self.config.momentum,
            weight_decay=self.config.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
            fused=True,
        )

    def _step_adam(self, lr: float, weight_decay: float) -> None:
        adam(
            self.other_parameters,
            _get_gradients(self.other_parameters),
            self.momenta,
            self.second_moments,
            [],
            self.step_counts,
            lr=lr,
            beta1=self.config.betas[0],
            beta2=self.config.betas[1],
            eps=1e-8,
            weight_decay=weight_decay,
            decoupled_weight_decay=self.config.optimizer != "adam",
            amsgrad=False,
            maximize=False,
            fused=True,
        )

    def _step_muon(self, lr: float) -> None:
        """Keller Jordan's Muon: Nesterov momentum, orthogonalized before the update."""
        beta = self.config.momentum
        for weight, gradient, momentum in zip(
            self.muon_parameters,
            _get_gradients(self.muon_parameters),
            self.muon_momenta,
            strict=True,
        ):
            momentum.lerp_(gradient, 1 - beta)
            # Input channels last, as in memory, so that flattening copies nothing.
            direction = gradient.lerp_(momentum, beta).movedim(1, -1)
            update = orthogonalize_matrix(direction.flatten(1).to(self.dtype))
            scale = max(1, update.shape[0] / update.shape[1]) ** 0.5
            if self.config.weight_decay:
                weight.mul_(1 - lr * self.config.weight_decay)
            weight.movedim(1, -1).add_(update.reshape(direction.shape), alpha=-lr * scale)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move the singular values toward 1 by Newton-Schulz iteration, which needs only matmuls."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    a, b, c = 3.4445, -4.7750, 2.0315
    normalized: Tensor = matrix / (torch.linalg.vector_norm(matrix) + 1e-7)
    gram = normalized @ normalized.T
    # Each step multiplies `normalized` by a polynomial of `gram`. The steps work on that small
    # matrix, so the wide one is multiplied only once.
    factors: list[Tensor] = []
    for _ in range(NEWTON_SCHULZ_STEPS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.addmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal().add_(a)
    return reduce(torch.mm, factors[::-1]) @ normalized


def _get_gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [
        torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        for parameter in parameters
    ]
