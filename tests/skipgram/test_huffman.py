import heapq

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course.skipgram import huffman_paths


def trimmed(table):
    return [row[row >= 0].tolist() for row in table]


def test_a_tree_worked_by_hand():
    """1 + 1 makes node 0. It ties with the 2 and goes first, as node 1 does when it ties the 4."""
    indices, codes = huffman_paths([9, 4, 2, 1, 1])
    assert trimmed(indices) == [[3], [3, 2], [3, 2, 1], [3, 2, 1, 0], [3, 2, 1, 0]]
    assert trimmed(codes) == [[1], [0, 1], [0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]]


def test_one_word_needs_no_question():
    assert huffman_paths([3]).indices.shape == (1, 0)


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=60))
def test_the_code_is_as_short_as_a_heap_makes_it(counts):
    heap, least = sorted(counts), 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        heapq.heappush(heap, merged)
        least += merged
    indices, codes = map(trimmed, huffman_paths(counts))
    assert np.dot(counts, [len(code) for code in codes]) == least

    node_after = {}
    for path, code in zip(indices, codes, strict=True):
        for depth, node in enumerate(path):
            assert node_after.setdefault(tuple(code[:depth]), node) == node
    assert sorted(node_after.values()) == list(range(len(counts) - 1))
    assert node_after[()] == len(counts) - 2
    assert len({*map(tuple, codes), *node_after}) == 2 * len(counts) - 1  # no code starts another


@pytest.mark.parametrize("counts", [[], [[1, 2]], ["a"], [1, 0], [1, np.nan]])
def test_bad_counts(counts):
    with pytest.raises(ValueError, match="counts"):
        huffman_paths(counts)
