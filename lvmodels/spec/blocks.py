"""`group:` blocks, as one model whose modifiers differ by group."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import zip_longest

from lvmodels.errors import ModelError
from lvmodels.spec.syntax import Statement


def merge_blocks(statements: list[Statement]) -> tuple[list[Statement], tuple[str, ...]]:
    """The statements with a modifier for each block, and the blocks' names."""
    names = tuple(s.rhs for s in statements if s.op == ":")
    if not names:
        return statements, ()
    blocks: list[dict[Hashable, Statement]] = []
    equations = [s for s in statements if s.op in ("==", ":=")]
    for s in statements:
        if s.op == ":":
            blocks.append({})
        elif s.op not in ("==", ":="):
            if not blocks:
                raise ModelError(f"'{s}' stands before the first group: block.")
            key = (s.op, *(sorted((s.lhs, s.rhs)) if s.op == "~~" else (s.lhs, s.rhs)))
            blocks[-1][key] = blocks[-1][key].joined(s) if key in blocks[-1] else s
    loadings = [[key for key, s in block.items() if s.op == "=~"] for block in blocks]
    if any(listed != loadings[0] for listed in loadings):
        raise ModelError(
            "group: blocks that differ in their loadings or the order of these are not supported. "
            "List the same ones in each block, with 0* for those that a group lacks."
        )
    indicators = {s.rhs for s in statements if s.op == "=~"}
    keys = dict.fromkeys(key for block in blocks for key in block)
    merged = [_merged([block.get(key) for block in blocks], indicators) for key in keys]
    return [*merged, *equations], names


def block_order(blocks: Sequence[str], group_labels: Sequence[object]) -> list[int]:
    """Each group's block: the one with its label, or else the one with its number."""
    for names in (list(map(str, group_labels)), [str(g + 1) for g in range(len(group_labels))]):
        if sorted(names) == sorted(blocks):
            return [blocks.index(name) for name in names]
    groups = f"the groups are {list(group_labels)}" if group_labels else "group= is not given"
    raise ModelError(f"The syntax has group: blocks for {list(blocks)}, but {groups}.")


def _merged(by_block: list[Statement | None], indicators: set[str]) -> Statement:
    first = next(filter(None, by_block))
    absent = replace(first, modifiers=((0.0,),), start=(), equal=())
    # Only a residual covariance is simply 0 where it is not written. Other defaults depend on
    # the items' kinds and on what is equal across groups.
    is_residual = (
        first.op == "~~" and first.lhs != first.rhs and {first.lhs, first.rhs} & indicators
    )
    if None in by_block and not is_residual:
        raise ModelError(f"'{first}' must be written in every group: block, or in none.")
    written = [s or absent for s in by_block]
    if any(len(values) > 1 for s in written for values in (*s.modifiers, s.start)):
        raise ModelError(f"'{first}': inside a group: block, a modifier has one value.")
    modifiers = zip_longest(*([values[0] for values in s.modifiers] for s in written), fillvalue="")
    return replace(
        first,
        modifiers=tuple(modifiers),
        start=tuple(s.start[0] if s.start else None for s in written),
        equal=tuple(label for s in written for label in s.equal),
    )
