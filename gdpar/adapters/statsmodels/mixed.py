"""The random terms of a MixedLM: those of its groups, and its variance components."""

from typing import Any

import numpy as np

from gdpar.adapters.effects import Effect
from gdpar.adapters.kept_rows import KeptRows
from gdpar.core.arrays import dense_of
from gdpar.model.expressions import names_in


def random_terms(model: Any, rows: KeptRows) -> list[Effect]:
    groups, several = np.asarray(model.groups), model.n_groups > 1
    outer = rows.name_of(groups, "groups")
    terms = [Effect(outer, groups, np.asarray(model.exog_re))] if model.k_re and several else []
    components = model.exog_vc
    for name, labels, blocks in zip(components.names, components.colnames, components.mats):
        blocks = [dense_of(block) for block in blocks]
        if any(np.count_nonzero(block, axis=1).max() > 1 for block in blocks):
            # Several slopes that share one variance.
            z = np.zeros((len(groups), max(block.shape[1] for block in blocks)))
            for group, block in zip(model.group_labels, blocks):
                z[model.row_indices[group], : block.shape[1]] = block
            terms.append(Effect(outer, groups, z))
            continue
        codes, z, start = np.empty(len(groups), int), np.empty(len(groups)), 0
        for group, block in zip(model.group_labels, blocks):
            at = model.row_indices[group]
            codes[at], z[at] = start + np.abs(block).argmax(axis=1), block.sum(axis=1)
            start += block.shape[1]
        factors = (part.split("[")[0] for part in str(labels[0][0]).split(":") if "[" in part)
        inner = [own for own in names_in(" ".join(factors)) if own in rows.frame]
        terms.append(Effect(":".join([outer] * several + inner) or name, codes, z))
    return terms
