"""Skip-gram word vectors: the in-place update, a whole trainer, and the vectors that it makes."""

from course.skipgram.huffman import huffman_paths
from course.skipgram.model import Word2Vec
from course.skipgram.pair_update import infer, update
from course.skipgram.scoring import Score
from course.skipgram.vectors import WordVectors

__all__ = ["Score", "Word2Vec", "WordVectors", "huffman_paths", "infer", "update"]
