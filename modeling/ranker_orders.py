"""Putting boxes in order, and into rows. This is exact rather than learnt: the 23rd of 40 must not be the 24th."""

import torch
from torch import Tensor

from .ranker_layout import Layout
from .ranker_meaning import PICTURE_DIRECTIONS, SIDES, Mention, Role
from .ranker_standing import Standing, Verdict

LEADING_SHARE = 0.2  # of the range of an order, for "the largest ships"
LINE_GAP = 0.5  # of the boxes' median size, between the centres of two rows


def in_line(mention: Mention, standing: Standing) -> Standing:
    concept, direction = mention.concept("line")
    if not concept:
        return standing
    numbers = _line_numbers(direction, standing.layout, standing.is_member)
    wanted = numbers.max() // 2 if concept == "midline" else mention.numbers.get(Role.LINE, 1) - 1
    return standing.after(Verdict.exactly(numbers == wanted))


def ordered(mention: Mention, standing: Standing, distances: Tensor | None) -> Standing:
    """First the group, as in "of the three largest", then the order within it."""
    group, order = mention.slots.get("group"), mention.slots.get("order")
    count = mention.numbers.get(Role.COUNT)
    rank = 2 if "runner-up" in mention.flags else mention.numbers.get(Role.RANK)
    if count and group:
        standing = _taking(standing, _order_keys(group, standing.layout, standing.is_member), 1, count)
    elif count and distances is not None and (mention.is_plural or order not in (None, "first")):
        standing, distances = _taking(standing, distances, 1, count), None
    order = order or (None if count else group)
    if distances is not None and order in (None, "first"):
        keys = distances
    elif order or rank:
        keys = _order_keys(order or "first", standing.layout, standing.is_member)
    elif count and mention.is_plural and mention.parent is None and not group:  # "the two ships at the top"
        keys = -standing.value.detach()
    else:
        return standing
    first = last = rank or 1
    if "not order" in mention.flags:
        return standing.after(Verdict.exactly(_places_in_order(keys, standing.is_member) != first - 1))
    if mention.is_plural and not rank:
        low, high = keys[standing.is_member].aminmax()
        last = count or int((keys[standing.is_member] <= low + LEADING_SHARE * (high - low)).sum())
    return _taking(standing, keys, first, last)


def _taking(standing: Standing, keys: Tensor, first: int, last: int) -> Standing:
    """Keep the members from one rank to another. The rest follow by how narrowly they miss."""
    is_member = standing.is_member
    ranks = _places_in_order(keys, is_member) + 1
    misses = (first - ranks).relu() + (ranks - last).relu()
    verdict = Verdict.exactly(is_member & (misses == 0))
    return standing.by_fit().after(verdict._replace(typicality=-2 * misses.float().log1p()))


def _order_keys(order: str, layout: Layout, is_member: Tensor) -> Tensor:
    """The lowest key comes first. Only the members say where a row runs, or who is whose neighbour."""
    concept, _, direction = order.partition(" ")
    (width, height), (length, breadth) = layout.boxes[:, 2:].log().unbind(-1), layout.axes.log().unbind(-1)
    match concept:
        case "most" if direction in PICTURE_DIRECTIONS and direction not in SIDES:
            return (layout.places(direction) - 1).norm(dim=-1)
        case "most":
            return -layout.facing(direction)[:, : 1 if direction in SIDES else 2].sum(-1)
        case "central" | "outermost":
            return layout.boxes[:, :2].norm(dim=-1) * (1 if concept == "central" else -1)
        case "first" | "last":
            return _along_the_row(layout, is_member) * (1 if concept == "first" else -1)
        case "median":
            centres = layout.boxes[:, :2]
            return (centres - centres[is_member].quantile(0.5, 0)).norm(dim=-1)
        case "isolated":
            members = layout[is_member]
            nearest = layout.neighbours(members, 2)
            distances = (layout.boxes[:, None, :2] - members.boxes[nearest, :2]).norm(dim=-1)
            return -distances.amax(1)  # a member's nearest is itself
    return {
        "largest": -width - height,
        "smallest": width + height,
        "longest": -length,
        "shortest": length,
        "widest": -width,
        "tallest": -height,
        "narrowest": breadth,
        "slimmest": breadth - length,
        "squarest": length - breadth,
        "brightest": -layout.looks.lightness,
        "darkest": layout.looks.lightness,
    }[concept]


def _places_in_order(keys: Tensor, is_member: Tensor) -> Tensor:
    """Each box's place, counted from 0. Those that are no members come last."""
    return keys.where(is_member, torch.inf).argsort(stable=True).argsort()


def _line_numbers(direction: str, layout: Layout, is_member: Tensor) -> Tensor:
    """Each box's row or column, counted from 0 from the side that `direction` names."""
    boxes = layout.facing(direction)
    depths = (-boxes[is_member, 0]).sort().values
    is_gap = depths.diff() > LINE_GAP * boxes[is_member, 2].median()
    return torch.bucketize(-boxes[:, 0], ((depths[1:] + depths[:-1]) / 2)[is_gap])


def _along_the_row(layout: Layout, is_member: Tensor) -> Tensor:
    """From left to right, unless the boxes plainly stand in a column."""
    low, high = layout.boxes[is_member, :2].aminmax(dim=0)
    across, down = (high - low).tolist()
    return layout.boxes[:, int(down > 2 * across)]
