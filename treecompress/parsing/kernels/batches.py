"""The entry points: many batches in one call, so that Python does nothing between them."""

import math
from typing import Any

from ...base.arrays import Ints
from ...base.jit import inner_kernel, lean_kernel
from ...base.simd import NO_DENORMALS, swap_float_mode
from .descent import descend
from .layout import Batch, Program, Results, Trail, Words, Workspace
from .mbr import Decoder, DecoderSpace, best_trees, clear_posteriors
from .viterbi import best_derivation
from .walk import inside_pass, lay_out, outside_pass


@inner_kernel
def _keep_weights(space: Workspace, batch: Batch, results: Results, first: int, member: int) -> None:
    for sentence in range(batch.sentences):
        results.weight[first + sentence, member] = space.tiles[1, sentence]
        results.exponent[first + sentence, member] = space.exponent[space.row[batch.length] + sentence]


@lean_kernel
def sum_batches(
    program: Program,
    words: Words,
    space: Workspace,
    trail: Trail,
    job: Any,
    decoder: Decoder,
    scratch: DecoderSpace,
    results: Results,
) -> None:
    """Weigh the sentences, and decode them if asked to.

    ``job`` is the tokens, a row for each batch (first sentence, first token, length, sentences), and two flags:
    whether to run the outside pass, and whether to decode.
    """
    tokens, batches, outside, decode = job
    mode = swap_float_mode(NO_DENORMALS)
    for index in range(len(batches)):
        first, token, length = batches[index, 0], batches[index, 1], batches[index, 2]
        batch = Batch(length, batches[index, 3], tokens[token:])
        lay_out(space, batch)
        if outside:
            clear_posteriors(decoder, space, batch)
        for member in range(len(program.stages)):
            inside_pass(program, words, member, space, batch, None)
            if outside and program.negligible:
                descend(program, member, space, trail, batch)
            _keep_weights(space, batch, results, first, member)
            if outside and not program.negligible:
                outside_pass(program, member, space, batch)
        if decode:
            best_trees(decoder, space, scratch, batch, results.nodes[3 * token :], results.node_count[first:])
    swap_float_mode(mode)


@inner_kernel
def _is_best_member(results: Results, sentence: int, member: int) -> bool:
    weight, exponent = results.weight[sentence], results.exponent[sentence]
    for other in range(member):
        if (
            weight[other] > 0
            and math.ldexp(weight[other], exponent[other] - exponent[member]) >= weight[member]
        ):
            return False
    return weight[member] > 0


@lean_kernel
def viterbi_batches(
    program: Program, words: Words, space: Workspace, tokens: Ints, batches: Ints, results: Results
) -> None:
    """Find each sentence's best derivation in any member."""
    mode = swap_float_mode(NO_DENORMALS)
    for index in range(len(batches)):
        first, token, length = batches[index, 0], batches[index, 1], batches[index, 2]
        batch = Batch(length, batches[index, 3], tokens[token:])
        lay_out(space, batch)
        for member in range(len(program.stages)):
            inside_pass(program, words, member, space, batch, True)
            _keep_weights(space, batch, results, first, member)
            for sentence in range(batch.sentences):
                if _is_best_member(results, first + sentence, member):
                    nodes = results.nodes[3 * (token + sentence * length) :]
                    results.node_count[first + sentence] = best_derivation(
                        program, member, space, batch, sentence, nodes
                    )
    swap_float_mode(mode)
