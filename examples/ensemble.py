"""Average two embeddings, and score the parts and the whole: ensemble.py FIRST SECOND"""

import sys

from gensim.test.utils import datapath

import bigalign

first, second = map(bigalign.open, sys.argv[1:3])
mean = bigalign.average([first, second], vocabulary="shared")
print(mean.map)

# Every part is cut to the shared words, so that all three answer the same questions.
parts = {"first": bigalign.convert(first, only=mean), "second": bigalign.convert(second, only=mean)}
print(f"\n{'Spearman':10}{'WordSim':>9}{'SimLex':>9}")
for name, embeddings in (parts | {"average": mean}).items():
    vectors = embeddings.to_gensim()
    scores = [
        vectors.evaluate_word_pairs(datapath(test))[1][0]
        for test in ("wordsim353.tsv", "simlex999.txt")
    ]
    print(f"{name:10}{scores[0]:9.3f}{scores[1]:9.3f}")
