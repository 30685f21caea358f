"""Lays out the tree of iterations: a column per generation, and the way to the best on the top row."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    number: int
    column: int
    row: int
    parent: "Node | None"
    leads_to_best: bool


def lay_out(parents: Mapping[int, int | None], best: int | None) -> list[Node]:
    """`parents` maps each iteration to the one that it started from. No two nodes or edges overlap."""
    lineage = set()
    while best:
        lineage.add(best)
        best = parents[best]
    children = defaultdict(list)
    for number in sorted(parents, key=lambda number: (number not in lineage, number)):
        children[parents[number]].append(number)

    nodes: list[Node] = []
    last_row: dict[int, int] = defaultdict(lambda: -1)
    # A stack, since a chain of 1,000 iterations is too deep to recurse.
    waiting: list[tuple[int, Node | None]] = [(number, None) for number in reversed(children[None])]
    while waiting:
        number, parent = waiting.pop()
        chain, column = [number], parent.column + 1 if parent else 0
        while children[chain[-1]]:
            chain.append(children[chain[-1]][0])
        row = 1 + max(last_row[column + step] for step in range(len(chain)))
        for step, link in enumerate(chain):
            parent = Node(link, column + step, row, parent, link in lineage)
            nodes.append(parent)
            last_row[parent.column] = row
            waiting += [(child, parent) for child in reversed(children[link][1:])]
    return nodes
