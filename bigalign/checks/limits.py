"""Every limit that decides a refusal, with its reason, under the name of its check.

A pair's *cosine* is taken between centred rows, after a map that never saw the pair. Its *rank* is
the share of strangers, the partners of other pairs, that lie closer than its own partner.
"""

# Any check: how many standard errors count as evidence. Chance gets there once in 700 tries.
STANDARD_ERRORS = 3

# weak-fit: how far the mean cosine must exceed that of strangers. Rows that share only their
# frequency gain 0.01, and the most distant eras that are worth aligning gain 0.3.
LEAST_GAIN_IN_COSINE = 0.05
# Or how many pairs beyond chance must beat nearly all strangers, as a bad dictionary's good do.
LEAST_SHARE_FOUND = 0.03
# Up to so many pairs, folds are too small to say much, and the pairs are shuffled instead.
MOST_PAIRS_TO_SHUFFLE = 50

# slipped-keys: the largest slip that is sought, in rows. A larger one shows as reordered keys.
LARGEST_SLIP = 64
# What it must add to the correlation of the two sides' angles, in two windows of pairs. On a smooth
# path a slip of one row adds less, and does no harm.
GAIN_FROM_SLIP = 0.1
# How many times as far it must stand out as the next best slip: in the first window, and in both
# together. Chance has favourites too, but none so clear.
LEAD_OF_SLIP, LEAD_IN_BOTH_WINDOWS = 1.5, 2.5
# A pair has lost its partner from this rank up, as 95% of mixed-up pairs have.
RANK_OF_LOST_PAIR = 0.05
# A stretch of lost pairs must be so many times as likely as chance makes it, in the whole table.
ODDS_OF_STRETCH = 3000
# Its cosine, about its own centre, must be half that of the pairs beside it, and so much lower.
# Its rows must also be so much closer to each other's partners than to their own.
DROP_AT_STRETCH = 0.3
# Its residuals must be so many times theirs. A noisy tail's are no larger.
RESIDUALS_OF_STRETCH = 1.25
# Their cosine to each other's partners must be this share of those pairs' own. Noise stays below.
# Nor may they lie over DISTANCE_RATIO times as far apart.
FIT_OF_OTHER_KEYS = 0.8

# mixed-up-keys: the share of pairs that are no closer than strangers. A map survives nearly half,
# but `update` would write them over live rows.
MOST_MIXED_UP = 0.5
MOST_MIXED_UP_IN_UPDATE = 0.25
# Pairs count by their target rows' squared lengths up to this quantile, so that no few decide.
FULL_WEIGHT = 0.9
# Noise alone makes up to this share seem mixed up, so no smaller one is reported.
MIXED_UP_BY_NOISE = 0.25

# swapped-columns: how many times as many pairs the other order must give. Names and numbers pair
# either way.
GAIN_FROM_SWAPPING = 3

# other-language: how many times as many of a dictionary's translations must be another member's
# common words as the hub's. Even close languages share under half of theirs.
GAIN_FROM_OTHER_MEMBER = 2

# not-converged: searches that converge agree on most frequent words, and ones that fail on few.
LEAST_AGREEMENT = 0.6

# dead-map: how much closer frequent words are to their mutual nearest neighbours than to the next
# ten. Unaligned languages have 0.03, dead maps up to 0.045, and weak ones 0.08 or more.
# Self-learning fits the very pairs that are measured, so there even a dead map reaches 0.1.
LEAST_MARGIN = 0.05
LEAST_LEARNED_MARGIN = 0.115

# arbitrary-rows: the share of a row's squared length in directions that the pairs don't fix. At a
# half, the row lands as far from its place as it is long. `update` puts such rows among live ones
# for good, so with fewer pairs than dimensions it stops where they are off by half their length.
MOST_ARBITRARY = 0.5
MOST_ARBITRARY_IN_UPDATE = 0.125
# Noise counts against a direction up to this share of a row's squared length. A fit that is noisy
# throughout, as between languages, places other rows as well as it places its held-out pairs.
MOST_NOISE = 0.02
# Nor is a direction arbitrary if the pairs vary along it by this share of the average. They span
# it, and the other model merely lacks it.
SPANNED = 0.1
# Rows shorter than this share of the paired ones are judged as if they had it. A rare item's row is
# short, and lands near the origin whichever way it is turned.
SHORT_ROW = 0.5

# exploded-rows: a row is exploded if it is so many times as long as nearly all rows like it, and
# collapsed if so many times as short. Sound models of one language differ by up to four times.
EXPLODED, COLLAPSED = 5, 10
NEARLY_ALL = 0.999
# In fewer dimensions, rows pass near the origin by chance.
LEAST_DIM_FOR_COLLAPSE = 8

# filler-rows: fewer identical rows are too few to rank.
LEAST_IDENTICAL = 10
# The median rank of their old rows. True twins reach 0.14, and a filler is near a half.
RANK_OF_FILLER = 0.2

# two-spaces, unaligned-column: how many times as far apart the shared rows are as they stand,
# than after a rotation. Within one space the ratio is about 1.
DISTANCE_RATIO = 1.5
# A rotation must gain this much in cosine too, or the slightest turn of exact rows would count.
GAIN_FROM_ROTATING = 0.1
# Noisy rows are far apart either way. They are in two spaces if they have no more than this share
# of the cosine that a rotation gives them.
SHARE_OF_ROTATED_COSINE = 0.25
# A column may hold other lists, such as a window of prices, which slides. It is taken for an
# embedding in another space only below this cosine.
COSINE_OF_OTHER_LISTS = 0.5
# Fewer shared keys show nothing.
LEAST_SHARED_KEYS = 10

# other-model: shared keys whose coordinates correlate this well are in the map's space.
CORRELATION_IN_ONE_SPACE = 0.5
# Those whose angles correlate this well, though their coordinates don't, were rotated.
CORRELATION_OF_ANGLES = 0.2
# So were those whose lengths correlate this well, which also shows in few dimensions.
CORRELATION_OF_LENGTHS = 0.7
# In fewer dimensions, a sketch keeps too little of a row to show its angles.
LEAST_DIM_FOR_ANGLES = 16
# Without shared keys, patterns are compared. With fewer rows or dimensions, another topic of one
# space may overlap it no more than chance does.
LEAST_ROWS_FOR_PATTERN, LEAST_DIM_FOR_PATTERN = 30, 32
# How many standard errors two unrelated patterns may seem to have in common.
PATTERN_ERRORS = 4

# row-length: the factor between the same keys' lengths now and in the fit. Rounding, and a little
# more training, stay well within it.
LENGTH_RATIO = 1.25
# Lengths that spread by less than this share were scaled to one length, in float16 too.
SPREAD_OF_NORMALISED = 0.002

# dual-offset: an offset that is shorter, as a share of the rows' spread, changes few rankings.
HARMLESS_OFFSET = 0.05

# quiet-control: how many times as far a typical word may move in the eras as in the control.
NOISE_RATIO = 3
