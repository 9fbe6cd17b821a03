"""The derivatives of an expected payoff, as more nodes of its graph: one reverse pass gives them all.

For a payoff f that jumps where the margins g₁ … gₖ of its comparisons cross zero,

    ∂E[f]/∂x = E[∂f/∂x] + Σₖ E[δ(gₖ) · Jₖ · ∂gₖ/∂x],

where Jₖ is the payoff with comparison k true, less that with it false. The first term is the pathwise
derivative. In the second, δ becomes a narrow triangle, as in the kernel estimator of Liu and Hong (2011).
The price itself is never smoothed.

The compiler's own reverse pass holds every term of a sum until the last, and every branch that encloses
a node. That suits a network; over hundreds of dates it takes cubic time, so this one sums as it goes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from asymcli.compiler.graph import Node, descendants
from asymcli.compiler.tracing import Traced, apply, number
from asymcli.maths import ops
from asymcli.maths.black import normal_pdf
from asymcli.maths.dual import Value

# The partial derivatives of y = op(a, b) in its arguments.
_PARTIALS: dict[str, Callable[..., tuple[Value, ...]]] = {
    "add": lambda y, a, b: (1.0, 1.0),
    "sub": lambda y, a, b: (1.0, -1.0),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (inverse := 1.0 / b, -(y * inverse)),
    "exp": lambda y, a: (y,),
    "log": lambda y, a: (1.0 / a,),
    "sqrt": lambda y, a: (ops.where(y > 0.0, 0.5 / y, 0.0),),  # a time that has passed stays at zero
    "tanh": lambda y, a: (1.0 - y * y,),
    "ndtr": lambda y, a: (normal_pdf(a),),
}


def may_be_undefined(nodes: Sequence[Node]) -> set[Node]:
    """The nodes that may be NaN or infinite while the last is not, as in a branch that is not taken."""

    def is_singular(node: Node) -> bool:
        is_floored = node.op == "sqrt" and node.args[0].op == "maximum"
        return node.op in ("div", "log", "sqrt") and node.args[-1].op != "constant" and not is_floored

    needed = {nodes[-1]}
    for node in reversed(nodes):
        if node in needed and node.op != "where":
            needed.update(node.args)
    return descendants(nodes, is_singular) - needed


def pull_back(
    nodes: Sequence[Node], seeds: Mapping[Node, Value], active: Collection[Node], unsafe: Collection[Node]
) -> dict[Node, Value]:
    """Pass the adjoints in `seeds` back through `nodes`, and return those that reach any other node.

    Only `active` nodes get one. At an `unsafe` node an adjoint of zero stays zero whatever the slope.
    """
    adjoints = {node: seed for node, seed in seeds.items() if node in active}
    for node in reversed(nodes):
        if node not in adjoints or not node.args:
            continue
        adjoint, args = Traced(number(adjoints.pop(node))), [Traced(arg) for arg in node.args]
        if node.op in _PARTIALS:
            shares = [adjoint * slope for slope in _PARTIALS[node.op](Traced(node), *args)]
            if node.op == "log" or (node in unsafe and node.op not in ("add", "sub")):
                shares = [ops.where(adjoint == 0.0, 0.0, share) for share in shares]
        else:
            a, b = args[-2:]
            first = args[0] if node.op == "where" else b <= a if node.op == "maximum" else a <= b
            shares = [ops.where(first, adjoint, 0.0), ops.where(first, 0.0, adjoint)]
        for arg, share in zip(node.args[-len(shares) :], shares, strict=True):
            if arg in active:
                adjoints[arg] = adjoints[arg] + share if arg in adjoints else share
    return adjoints


def jump_terms(
    nodes: Sequence[Node], comparisons: Sequence[Node], sharpness: Sequence[Traced], uniform: Traced
) -> tuple[list[Node], dict[Node, Value]]:
    """δ(gₖ) · Jₖ for the payoff that ends `nodes`, with δ(g) = s · max(1 − s·|g|, 0) for a `sharpness` s.

    Each path picks one comparison, by `uniform`, in proportion to its δ(gₖ), and is run again from there
    with that one turned over. So Jₖ is exact however the outcome is used, as in a count of fixings or a
    coupon with memory, for the cost of one more pass. Comparisons with the very same margin are one jump,
    and turn together.

    Returns the margins gₖ, each positive where its comparison is true, and the adjoints that the jumps add
    to the two sides of each comparison.
    """
    margins, distances, before, total = [], [], [], Traced(number(0.0))
    for node, sharp in zip(comparisons, sharpness, strict=True):
        margins.append(margin := Traced(node.args[1]) - Traced(node.args[0]))
        distances.append(distance := abs(margin))
        before.append(total)
        height = 1.0 - distance * sharp
        total = total + ops.where(height > 0.0, height, 0.0) * sharp
    threshold, picked = uniform * total, distances[0]
    for earlier, distance in zip(before[1:], distances[1:], strict=True):
        picked = ops.where(earlier <= threshold, distance, picked)

    distance_of, count = dict(zip(comparisons, distances, strict=True)), Traced(number(0.0))
    again: dict[Node, Node] = {}
    for node in nodes:
        if any(arg in again for arg in node.args):
            again[node] = apply(node.op, *(again.get(arg, arg) for arg in node.args)).node
        if node in distance_of:
            turned = distance_of[node] == picked
            count = count + turned
            again[node] = ((turned & ~Traced(node)) | (~turned & Traced(again.get(node, node)))).node
    # Such a group is `count` times as likely to be picked, and each of its members then takes a share.
    scale = (Traced(nodes[-1]) - Traced(again[nodes[-1]])) * total / (count * count * picked)
    scale = ops.where(abs(scale) < np.inf, scale, 0.0)  # the other branch may be undefined on this side

    seeds: dict[Node, Value] = {}
    for node, margin in zip(comparisons, margins, strict=True):
        seed = ops.where(distance_of[node] == picked, margin * scale, 0.0)
        for side, share in zip(node.args, (-seed, seed), strict=True):
            seeds[side] = seeds[side] + share if side in seeds else share
    return [margin.node for margin in margins], seeds
