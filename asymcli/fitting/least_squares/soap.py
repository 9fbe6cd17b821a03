"""Train a `GatedEnsemble` on torch with SOAP: Adam on the principal axes of each matrix's gradients.

See Vyas and others (2024), "SOAP: improving and stabilizing Shampoo using Adam". Each member has its own
thread and random numbers, so that a fit repeats with its seed on any number of cores.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from asymcli import threads
from asymcli.core.accuracy import rms
from asymcli.core.noise import Noise
from asymcli.core.streams import Stream, generator
from asymcli.fitting.coordinates import input_steps, sample_of, spread
from asymcli.fitting.least_squares.backend import serial_torch
from asymcli.fitting.least_squares.monitor import Monitor, Stop
from asymcli.fitting.least_squares.weighting import kind_weights
from asymcli.fitting.settings import NetworkModel, Recipe, Soap
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import Dual, Value, differentiate, split
from asymcli.models.cores.gated import GatedEnsemble, GatedNetwork
from asymcli.models.model import Shape
from asymcli.system import progress

# These were chosen on a worst-of call, a basket, a worst-of digital and a cap, of 16 to 49 inputs. Half the
# rate costs about a third of the accuracy and five times it is unstable; the rest matter less.
_RATE, _WARM_UP = 0.006, 0.05  # the learning rate rises over that share of the updates, then falls to zero
_MOMENTUM, _MEMORY = 0.9, 0.95  # of the gradients, and of their squares and outer products
_REFRESH = 10  # updates between two turns of the axes
_OPTIONS = 8  # Black units at the exit, beside one linear unit
_FIRST_PRECISION, _MOST_PRECISION = 1.0, 1000.0  # of the weights' prior
_SHARES = (0.02, 4.0)  # see `_evidence_share`
_ROUNDS, _SHORTEST_ROUND = 32, 100  # held-out labels are scored, and the state saved, after each round
_LARGEST_FEATURE = 3.0  # or its cube would swamp the others
_BLOCK = 16384  # labels that are prepared at once


def cold_start(shape: Shape, labels: Dataset, hidden: Sequence[int], count: int, seed: int) -> GatedEnsemble:
    """Random members, whose inputs have unit variance and whose output should have it too."""
    labels = sample_of(labels)
    rows, terms = shape.prepare(labels.fixed | labels.inputs)
    features = ops.stack(rows, labels.price)
    centre = features.mean(axis=1, keepdims=True)
    sizes = np.maximum(list(map(spread, features)), np.abs(features - centre).max(axis=1) / _LARGEST_FEATURE)
    # A form may carry most of the price, and the network is left with the rest.
    base, slope = differentiate(lambda at: shape.form.price(terms, at["n"]), {"n": 0.0 * labels.price}, ["n"])
    unit = rms(labels.price - base) / (rms(np.asarray(slope["n"])) or 1.0)

    def member(rng: np.random.Generator) -> GatedNetwork:
        def affine(outputs: int, inputs: int, gain: float) -> np.ndarray:
            return gain * rng.standard_normal((outputs, inputs + 1)) * ([inputs**-0.5] * inputs + [0.1])

        width = hidden[0]
        blocks = [affine(width, width, gain) for _ in hidden for gain in (0.5, 0.5, 0.3)]
        entry, exit = affine(width, len(features), 1.0), affine(1 + 3 * _OPTIONS, width, 0.3)
        return _network([np.zeros((1, 2, len(features))), entry[None], np.stack(blocks), exit[None]])

    members = tuple(member(generator(Stream.WEIGHTS, seed, place)) for place in range(count))
    return GatedEnsemble(centre, 1.0 / sizes[:, None], unit, members)


def _network(stacks: Sequence[Value]) -> GatedNetwork:
    """Views of four stacks of matrices: the bends, the entry, the blocks and the exit. Biases come last."""
    (bends,), (entry,), blocks, (exit,) = stacks
    options = [exit[start : start + _OPTIONS] for start in range(1, len(exit), _OPTIONS)]
    maps = [entry, *blocks, exit[:1], *options]
    weights, biases = tuple(each[:, :-1] for each in maps), tuple(each[:, -1:] for each in maps)
    return GatedNetwork(bends[0][:, None], bends[1][:, None], weights, biases)


def _stacks(square: Value, cube: Value, weights: Sequence[Value], biases: Sequence[Value]) -> list[Value]:
    """The inverse of `_network`."""
    xp = ops.namespace(square)
    entry, *rest = (xp.concat(pair, axis=1) for pair in zip(weights, biases, strict=True))
    return [xp.concat([square.T, cube.T])[None], entry[None], xp.stack(rest[:-4]), xp.concat(rest[-4:])[None]]


def with_parameters(start: GatedEnsemble, theta: np.ndarray) -> GatedEnsemble:
    """`theta` has a row for each member, which holds its stacks end to end."""
    like = _stacks(**vars(start.members[0]))
    ends = np.cumsum([stack.size for stack in like])[:-1]

    def member(row: np.ndarray) -> GatedNetwork:
        return _network([x.reshape(each.shape) for x, each in zip(np.split(row, ends), like, strict=True)])

    return replace(start, members=tuple(map(member, theta.astype(float))))


@dataclass(frozen=True)
class _Labels:
    """Labels on the device, with a row for each. A slope is a change for one step in one input.

    Few features depend on any one input, so their Jacobian is kept as its entries that are not zero.
    """

    columns: dict[Any, Value]
    of_feature: Value  # entries × features, and inputs × entries: ones where an entry belongs
    of_input: Value

    @classmethod
    def of(cls, shape: Shape, start: GatedEnsemble, labels: Dataset, device: str) -> "_Labels":
        few, pieces = sample_of(labels), shape.features.pieces
        names = list(input_steps(shape, few))
        sizes = {name: np.sqrt(3.0) * spread(shape.features.entering(name, few.inputs)) for name in names}
        columns: dict[Any, Value] = {}
        for block in threads.blocks(len(labels), _BLOCK):
            part = labels.take(block)
            point = part.fixed | part.inputs
            # `reach` shortens a step beside a date, or the vast slopes there would be all of the loss.
            steps = {
                name: sizes[name] * step * (pieces.reach(point, name) if pieces else 1.0)
                for name, step in input_steps(shape, part).items()
            }
            features, terms = shape.prepare(point | {n: Dual(point[n], {n: steps[n]}, 1) for n in names})
            values, partials = zip(*(split(feature, 1) for feature in features), strict=True)
            entries = [(row, name) for row, each in enumerate(partials) for name in each]
            wide: dict[Any, Any] = {
                "features": ((ops.stack(values, part.price) - start.centre) * start.scale)
            }
            narrow = {"price": part.price} | {("term", key): split(x, 1)[0] for key, x in terms.items()}
            if names:
                wide["jacobian"] = [partials[row][name] * start.scale[row, 0] for row, name in entries]
                wide["slopes"] = [part.derivatives[name] * steps[name] for name in names]
                for key, term in terms.items():
                    if slopes := split(term, 1)[1]:
                        wide["slopes", key] = [slopes.get(name, 0.0) for name in names]
            for column, rows in (wide | {column: [row] for column, row in narrow.items()}).items():
                if column not in columns:
                    dtype = torch.float32 if column in wide else torch.float64
                    columns[column] = torch.empty(len(labels), len(rows), dtype=dtype, device=device)
                columns[column][block] = torch.from_numpy(
                    np.stack(np.broadcast_arrays(*rows, part.price)[:-1]).T
                )
        of_feature = torch.eye(len(features), device=device)[[row for row, _ in entries]]
        of_input = torch.eye(len(names), device=device)[:, [names.index(name) for _, name in entries]]
        return cls(columns, of_feature, of_input)

    def errors(self, shape: Shape, network: GatedNetwork, unit: float, index: Value) -> Value:
        """At those labels, a row of errors in value and then one for each input's slope."""
        batch = {key: column.index_select(0, index).T for key, column in self.columns.items()}
        terms = {key[1]: rows[0] for key, rows in batch.items() if key[0] == "term"}
        features = batch["features"].contiguous()
        if "slopes" not in batch:
            return shape.form.price(terms, unit * network.value(features).double()) - batch["price"]
        n, gradient = network.value_and_gradient(features)
        n_slopes = self.of_input @ (batch["jacobian"] * (self.of_feature @ gradient))
        for key, term in terms.items():
            terms[key] = Dual(term, {"": batch["slopes", key]}, 1) if ("slopes", key) in batch else term
        price = shape.form.price(terms, Dual(unit * n.double(), {"": unit * n_slopes}, 1))
        return torch.cat([price.value - batch["price"], price.partials[""] - batch["slopes"]])


class _Soap:
    """The optimiser of a stack of matrices, which it changes in place.

    For gradients G, the axes are the eigenvectors of running sums of `G Gᵀ` and `Gᵀ G`. Adam's two moments
    are kept on those axes.
    """

    def __init__(self, stack: Value) -> None:
        count, *sides = stack.shape
        self.state = {"stack": stack, "mean": torch.zeros_like(stack), "square": torch.zeros_like(stack)}
        for name, size in zip(("left", "right"), sides, strict=True):
            self.state[name] = torch.eye(size, device=stack.device).repeat(count, 1, 1)
            self.state[f"{name} sum"] = 0.0 * self.state[name]
        self.state["precision"] = stack.new_full((count, 1, 1), _FIRST_PRECISION)

    def step(self, gradient: Value, update: int, rate: float, labels: int) -> None:
        """`gradient` is that of the mean of the labels' squared errors, each over its variance."""
        state = self.state
        gradient = gradient.addcmul_(state["precision"], state["stack"], value=2.0 / labels)
        state["left sum"].baddbmm_(gradient, gradient.mT, beta=_MEMORY)
        state["right sum"].baddbmm_(gradient.mT, gradient, beta=_MEMORY)
        turned = state["left"].mT @ gradient @ state["right"]
        mean = state["mean"].lerp_(turned, 1.0 - _MOMENTUM)
        square = state["square"].lerp_(turned.square_(), 1.0 - _MEMORY)
        move = state["left"] @ (mean * (square + 1e-24).rsqrt_())
        unbiased = (1.0 - _MEMORY**update) ** 0.5 / (1.0 - _MOMENTUM**update)
        state["stack"].baddbmm_(move, state["right"].mT, alpha=-rate * unbiased)
        if update % _REFRESH == 0 or update < 2 * _REFRESH:
            self._turn()

    def follow_evidence(self, per_square: float, share: float) -> None:
        """Move the precision α of each matrix's normal prior towards a `share` of the likeliest.

        That is γ / Σ w² (MacKay, 1992), where `γ = Σ h / (h + α)` counts the weights that the labels
        determine. h is the log likelihood's curvature on each axis: `per_square` times Adam's mean square.
        """
        curvature, precision = per_square * self.state["square"], self.state["precision"]
        determined = (curvature / (curvature + precision)).sum((1, 2), keepdim=True) + 1.0
        likeliest = share * determined / (self.state["stack"].square().sum((1, 2), keepdim=True) + 0.01)
        precision.pow_(0.8).mul_(likeliest.clamp(max=_MOST_PRECISION) ** 0.2)

    def _turn(self) -> None:
        """One step of orthogonal iteration on each side, with the axes in order of their eigenvalues."""
        state = self.state
        mean = state["left"] @ state["mean"] @ state["right"].mT
        for name in ("left", "right"):
            pulled = state[f"{name} sum"] @ state[name]
            order = (pulled * state[name]).sum(1, keepdim=True).argsort(dim=2, descending=True, stable=True)
            state[name].copy_(torch.linalg.qr(pulled.take_along_dim(order, 2)).Q)
            along = (order.mT, 1) if name == "left" else (order, 2)
            state["square"].copy_(state["square"].take_along_dim(*along))
        state["mean"].copy_(state["left"].mT @ mean @ state["right"])


class _Member:
    """One network in training, and the running mean square of each kind of its errors."""

    def __init__(self, network: GatedNetwork, kinds: int, device: str) -> None:
        stacks = [torch.tensor(each, dtype=torch.float32, device=device) for each in _stacks(**vars(network))]
        self.optimisers = list(map(_Soap, stacks))
        views = _network(stacks)
        arrays = (views.square, views.cube, *views.weights, *views.biases)
        self.leaves = [each.detach().requires_grad_() for each in arrays]
        self.network = GatedNetwork(*self._parted(self.leaves))
        self.variances = torch.zeros(kinds, dtype=torch.float64, device=device)

    def _parted(self, arrays: Sequence[Value]) -> tuple[Value, Value, Any, Any]:
        maps = len(arrays) // 2 - 1
        return arrays[0], arrays[1], arrays[2 : 2 + maps], arrays[2 + maps :]

    def state(self) -> dict[str, Value]:
        """The tensors themselves, by name."""
        parts = enumerate(self.optimisers)
        return {f"{at}/{key}": x for at, each in parts for key, x in each.state.items()} | {
            "": self.variances
        }

    def theta(self) -> np.ndarray:
        return torch.cat([each.state["stack"].ravel() for each in self.optimisers]).cpu().numpy()

    def step(self, loss: Value, update: int, rate: float, labels: int) -> None:
        gradients = _stacks(*self._parted(torch.autograd.grad(loss, self.leaves)))
        for optimiser, gradient in zip(self.optimisers, gradients, strict=True):
            optimiser.step(gradient, update, rate, labels)


def _evidence_share(regularisation: str, noise: Noise, training: float, held_out: float) -> float:
    """How much of the likeliest prior to apply, given the RMSE at training labels and at held-out ones.

    The best share was measured at about a half where the network's own error is as large as the noise, and
    at about two where the error is nearly all noise: a unit can turn towards whichever direction fits noise,
    which the evidence does not count. It then rises as the training error sinks beneath the noise, and falls
    as that error stays above it. Noise of no stated size is taken to lie between the two errors.
    """
    if regularisation == "light" or (regularisation == "auto" and noise.absent) or not held_out * training:
        return _SHARES[0]
    stated = noise.rmse if regularisation == "auto" else None
    size = min((training * held_out) ** 0.5 if stated is None else stated, held_out)
    return float(np.clip((0.5 + 1.5 * (size / held_out) ** 16) * (size / training) ** 4, *_SHARES))


@dataclass(frozen=True)
class _Round:
    """The updates between two looks at the held-out labels."""

    first: int  # how many came before
    rates: list[float]
    trust: float  # the variance at training labels over that at held-out ones, which is the one to go by
    share: float | None  # of the likeliest prior; None leaves the prior as it is


@dataclass(frozen=True)
class _Training:
    """What stays the same throughout a fit."""

    shape: Shape
    data: _Labels
    recipe: Recipe
    unit: float  # of a member's output
    price_scale: float
    labels: int
    batch: int

    def run(self, this: _Round, numbered: tuple[int, _Member]) -> None:
        """The loss sums the mean squares of the errors in value and in each input's slope, each over its own
        running mean, unless `loss.weight` is given."""
        (place, member), count = numbered, len(this.rates) * self.batch
        rng = generator(Stream.MINIBATCHES, self.recipe.seed, place, this.first)
        order = np.concatenate([rng.permutation(self.labels) for _ in range(-(-count // self.labels))])
        batches = torch.from_numpy(order[:count]).to(self.recipe.device).split(self.batch)
        for step, (index, rate) in enumerate(zip(batches, this.rates, strict=True)):
            update = this.first + step + 1
            errors = self.data.errors(self.shape, member.network, self.unit, index) / self.price_scale
            squares = errors.square().mean(1)
            member.variances.lerp_(squares.detach(), max(1.0 / update, 1.0 - _MEMORY))
            if step % _REFRESH == 0:
                variances = member.variances.cpu().numpy() + 1e-20
                weights = kind_weights(variances, self.recipe.slope_weight) * (this.trust / variances[0])
            member.step(squares.new_tensor(weights) @ squares, update, rate, self.labels)
            if update % _REFRESH == 0 and this.share:
                for optimiser in member.optimisers:
                    optimiser.follow_evidence(self.labels * self.batch / (4.0 * this.trust), this.share)


def _next_round(
    state: dict[str, Any], monitor: Monitor, training: _Training, noise: Noise, updates: int
) -> _Round:
    """The rate falls in a straight line from where it is to zero at the last update."""
    model = training.recipe.model
    assert isinstance(model, NetworkModel)
    done, left = state["done"], state["last"] - state["done"]
    steps = np.arange(min(max(updates // _ROUNDS, _SHORTEST_ROUND), left))
    rates = state["rate"] * (1.0 - steps / left) * np.minimum((done + steps + 1) / (_WARM_UP * updates), 1.0)
    if not monitor.history:
        return _Round(done, rates.tolist(), 1.0, None)
    own = training.price_scale * monitor.history[-1]["loss"] ** 0.5
    held_out = monitor.history[-1]["validation_rmse"] or own
    trust = max(own / held_out, 0.01) ** 2 if held_out > own else 1.0
    share = _evidence_share(model.regularisation, noise, own, held_out)
    return _Round(done, rates.tolist(), trust, share if done >= 2 * _WARM_UP * updates else None)


def minimise(
    shape: Shape, labels: Dataset, monitor: Monitor, start: GatedEnsemble, recipe: Recipe, batch: int
) -> Stop:
    """Fit on minibatches of that size, leave the best parameters in `monitor`, and say why it stopped."""
    assert isinstance(recipe.optimizer, Soap) and recipe.optimizer.updates
    updates = recipe.optimizer.updates
    state = monitor.restore() or {"done": 0, "last": updates, "rate": _RATE, "stopped": ""}
    with progress.task("Fitting", updates) as advance, serial_torch(), threads.serial_blas:
        data = _Labels.of(shape, start, labels, recipe.device)
        training = _Training(shape, data, recipe, start.unit, spread(labels.price), len(labels), batch)
        members = [_Member(each, 1 + len(data.of_input), recipe.device) for each in start.members]
        tensors = {f"{at}/{key}": x for at, each in enumerate(members) for key, x in each.state().items()}
        for key in tensors.keys() & state.keys():
            tensors[key].copy_(torch.tensor(state.pop(key)))
        advance(state["done"], "")
        while not state["stopped"]:
            started, this = time.monotonic(), _next_round(state, monitor, training, labels.noise, updates)
            count = len(this.rates)
            with np.errstate(all="ignore"):
                list(threads.in_order(partial(training.run, this), list(enumerate(members))))
                state["rate"] *= 1.0 - count / (state["last"] - state["done"])
                state["done"] += count
                loss = float(np.mean([member.variances[0].item() for member in members]))
                theta = np.stack([each.theta() for each in members])
                state["stopped"] = monitor.observe(
                    state["done"], theta, loss, is_last=state["done"] == updates
                )
            if recipe.deadline is not None:
                # Most of the gain comes as the rate falls, so a fit that is short of time lowers it sooner.
                affordable = count * (recipe.deadline - time.monotonic()) / (time.monotonic() - started)
                state["last"] = min(state["last"], state["done"] + max(int(affordable), 0))
            if state["done"] == state["last"]:
                state["stopped"] = state["stopped"] or Stop.SPENT
            arrays = {key: tensor.cpu().numpy() for key, tensor in tensors.items()}
            monitor.save(state | arrays)
            advance(count, monitor.status())
    return Stop(state["stopped"])
