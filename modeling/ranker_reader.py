"""From a sentence's words to its reading: which are nouns, whom each word describes, and what it says of them."""

from typing import NamedTuple, TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common_layers import ConstantLinear, Learned, Linear
from .ranker_meaning import FLAGS, SLOTS, Mention, Reading, Role

IGNORED = -100  # a target that gets no loss
REACH = 12  # words, beyond which all distances are alike
MOST_MENTIONS = 12
SURELY_UNREAD = 0.9
SLOT_WIDTHS = [len(values) for values in SLOTS.values()]


class ReadingTargets(TypedDict):
    roles: Tensor  # B, W
    owners: Tensor  # B, W: the first noun word of the mention that a word describes, or W for none
    heads: Tensor  # B, M: each mention's first noun word; 0 in the padding
    parents: Tensor  # B, M: its parent's, or W for the thing that is sought
    slots: Tensor  # B, M, slots: 1 + the value's place, or 0
    flags: Tensor  # B, M, flags


class WordScores(NamedTuple):
    roles: Tensor  # B, W, roles
    owners: Tensor  # B, W, W + 1: log-probabilities
    parents: Tensor  # B, W, W + 1
    meanings: Tensor  # B, W, slots' values and flags


class Pointer(nn.Module):
    """Each word picks one word of its sentence, or none."""

    def __init__(self, width: int, pointer_dim: int) -> None:
        super().__init__()
        self.query, self.key = Linear(width, pointer_dim), Linear(width, pointer_dim)
        self.by_distance = ConstantLinear(width, 2 * REACH + 1)
        self.nobody = Learned(pointer_dim, std=0.1)

    def forward(self, words: Tensor, is_word: Tensor) -> Tensor:
        query = self.query(words) * self.nobody.weight.numel() ** -0.5
        places = torch.arange(words.shape[1], device=words.device)
        distances = (places - places[:, None]).clamp(-REACH, REACH) + REACH
        logits = query @ self.key(words).mT + self.by_distance(words).gather(2, distances.expand(len(words), -1, -1))
        logits = logits.float().masked_fill(~is_word[:, None], -1e4)
        return torch.cat([logits, (query @ self.nobody.weight).float()[..., None]], -1).log_softmax(-1)


class Reader(nn.Module):
    def __init__(self, width: int, pointer_dim: int) -> None:
        super().__init__()
        self.roles = Linear(width, len(Role))
        self.owners, self.parents = Pointer(width, pointer_dim), Pointer(width, pointer_dim)
        self.meanings = ConstantLinear(width, sum(SLOT_WIDTHS) + len(FLAGS), start=-6.0)

    def forward(self, words: Tensor, is_word: Tensor) -> WordScores:
        meanings = self.meanings(words).float().masked_fill(~is_word[..., None], -1e4)
        owners, parents = self.owners(words, is_word), self.parents(words, is_word)
        return WordScores(self.roles(words).float(), owners, parents, meanings)


def reading_losses(scores: WordScores, targets: ReadingTargets) -> dict[str, Tensor]:
    """Sums over a sentence's decisions, as one wrong decision spoils the reading."""
    heads, is_mention = targets["heads"], targets["parents"] != IGNORED
    owned = scores.owners.gather(2, heads[:, None].expand(-1, scores.owners.shape[1], -1))
    slots, flags = _pooled(scores.meanings, owned)
    parents = scores.parents.gather(1, heads[..., None].expand(-1, -1, scores.parents.shape[2]))

    def total(logits: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logits.flatten(0, 1), target.flatten(), reduction="sum")

    meaning = functional.binary_cross_entropy_with_logits(
        flags[is_mention], targets["flags"][is_mention], reduction="sum"
    )
    for logits, target in zip(slots, targets["slots"].unbind(-1), strict=True):
        meaning = meaning + total(logits, target.where(is_mention, IGNORED))
    links = 0.5 * total(scores.owners, targets["owners"]) + total(parents, targets["parents"])
    losses = {"roles": 0.5 * total(scores.roles, targets["roles"]), "links": links, "meanings": meaning}
    return {name: loss / len(heads) for name, loss in losses.items()}


def decode(scores: WordScores, row: int, numbers: list[int]) -> Reading:
    """One sentence's reading. `numbers` has each word's value as a numeral, or 0."""
    count = len(numbers)
    chances = scores.roles[row, :count].softmax(-1)
    roles = [Role(role) for role in chances.argmax(-1).tolist()]
    spans = _noun_spans(roles)[:MOST_MENTIONS]
    unread = (chances[:, Role.UNREAD] > SURELY_UNREAD).nonzero()[:, 0].tolist()
    mentions = [Mention(start, end) for start, end in spans] or [Mention(flags={"pronoun"})]
    heads = [mention.start for mention in mentions]
    owned = scores.owners[row, :count][:, [*heads, -1]].log_softmax(-1)[:, :-1]  # W, M
    owned = owned if spans else torch.zeros_like(owned)
    slots, flags = _pooled(scores.meanings[row : row + 1, :count], owned[None])
    for (name, values), logits in zip(SLOTS.items(), slots, strict=True):
        for mention, chosen in zip(mentions, logits[0].argmax(-1).tolist(), strict=True):
            if chosen:
                mention.slots[name] = values[chosen - 1]
    for place, flag in (flags[0] > 0).nonzero().tolist():
        mentions[place].flags.add(FLAGS[flag])
    for role, number, owner in zip(roles, numbers, owned.argmax(-1).tolist(), strict=True):
        if number and role in (Role.RANK, Role.COUNT, Role.LINE):
            mentions[owner].numbers.setdefault(role, number)
    return Reading(_as_tree(mentions, scores.parents[row][heads][:, [*heads, -1]].tolist()), unread)


def _pooled(meanings: Tensor, owned: Tensor) -> tuple[list[Tensor], Tensor]:
    """Each mention's logits, from its own words: for each slot (B, M, 1 + values), and for the flags."""
    pooled = (meanings[:, :, None] + 2 * owned[..., None]).logsumexp(1)
    *slots, flags = pooled.split([*SLOT_WIDTHS, len(FLAGS)], -1)
    return [functional.pad(logits, (1, 0)) for logits in slots], flags


def _noun_spans(roles: list[Role]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for place, role in enumerate(roles):
        if role is Role.NOUN_GOES_ON and spans and spans[-1][1] == place:
            spans[-1] = (spans[-1][0], place + 1)
        elif role in (Role.NOUN, Role.NOUN_GOES_ON):
            spans.append((place, place + 1))
    return spans


def _as_tree(mentions: list[Mention], parents: list[list[float]]) -> list[Mention]:
    """The likeliest root first, then always the surest link to a mention that is placed already."""
    waiting = list(range(len(mentions)))
    placed = [max(waiting, key=lambda place: parents[place][-1])]
    waiting.remove(placed[0])
    mentions[placed[0]].slots.pop("relation", None)
    while waiting:
        _, child, parent = max((parents[child][parent], child, parent) for child in waiting for parent in placed)
        mentions[child].parent = placed.index(parent)
        placed.append(child)
        waiting.remove(child)
    return [mentions[place] for place in placed]
