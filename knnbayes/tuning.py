"""Every constant of `auto` that was chosen by trial, under the tables that it was chosen on.

Tolerances, weak priors that only keep a fit finite, and the shapes of stored arrays stand beside their code. The sets
of tables are those of the benchmarks: *numeric* (16 of the 24 in `accuracy`), *mixed* (its 16 with categories and
gaps), *spectra* (5), *arena* (12 from TabArena), *planted* (18 with known probabilities) and *simulated* (the scenarios
of `coverage`).
"""

# --- Sizes. Chosen for time, on letter, spam and the arena tables. Each is a threshold, with a test on both sides. ---

MOST_SUBSAMPLED = 2000
"""The rows that a kernel system is solved on. Held-out votes, which only have to be weighed, take half."""
MOST_VALIDATED = 10_000
"""The evenly spaced rows that are predicted out of fold, beside the subsample."""
MOST_INDUCING_POINTS = 500
"""The rows through which the variance of the logits is found."""
MOST_FOR_RELEVANCE = 800
"""The rows from which a metric learns its weights of the coordinates, or its directions."""
MOST_DIMENSIONS = 256
"""The principal components of a whitened or linear member, and the columns of the rank metric."""
MOST_INDICATORS = 32
"""The levels of one category that are always coordinates. Other members tell all its levels apart."""

# --- The settings that are tried. Chosen on the numeric and mixed tables. ---

KERNEL_SETTINGS = ((50.0, 1e-4), (7.0, 0.015), (1.5, 0.5), (0.3, 0.005), (0.02, 0.1))
"""Each is a length scale and a ridge. The first is nearly a linear rule, and the last a vote of a few rows."""
FOREST_SETTINGS = ((7.0, 0.05), (7.0, 0.4))
LOCAL_SETTINGS = ((2.0, 0.03), (1.0, 0.3), (1.0, 5.0))
LINEAR_RIDGES = (1.0, 0.15, 0.025, 3e-3, 3e-4)
LEVEL_RIDGES = (10.0, 2.0, 0.4)
LOCAL_NEIGHBOURS = 40

# --- Stacking. Chosen on the numeric and mixed tables, and on their labels shuffled. ---

TEMPERATURE = 4.0
"""A difference in summed log loss that the luck of the folds can make. Settings are averaged on this scale."""
LEAST_WEIGHT = 0.03
"""A weight fades to 0 at this, so that a part with next to no say need not be fitted."""
PULL_TO_PRIORS = 20.0
"""The prior precision of a typical multiplier. Members are so alike that the rows alone choose among them badly."""
STRONG_PRIOR = 2.0
"""The prior weight of the plain linear member, the level effects and most members for spectra. The others have 1."""
CHANCE_GAINS = (1.0, 5.5)
"""In held-out log likelihood. Random labels often gain the first, and hardly ever the second."""

# --- Metrics. Chosen on the numeric, mixed and simulated tables. ---

RELEVANCE_SETTING = (0.5, 0.3)
"""The length scale and ridge of the kernel fit whose slopes weigh the coordinates."""
SELECTION_RATE = 1.7
SELECTION_ROWS = 150
"""The sparse metric's steps in a column's log weight: that rate in a large table, and half with so many rows."""
CLASSWISE_SHRINKAGE = 0.002
"""Of the covariance within all the classes, towards its diagonal, before each class gets its own."""
LINEAR_RADIUS = 1.5
"""A linear rule fades beyond this multiple of the furthest row's distance from the centre: nothing tested it there."""
MOST_SKEW = 30.0
"""The greatest ratio of one tail's length to the other's that a transform undoes."""
FOREST_SHARES = (0.65, 0.35)
"""Of the rows in each tree, and of the coordinates tried at each split."""

# --- Spectra. Chosen on the spectra. ---

BAND_WIDTHS = (0.004, 0.012)
"""The standard deviations of a narrow and a broad band, as shares of the spectrum. So there are at most 250 bands."""
BAND_SHRINKAGE = 0.03
"""Of a whitening, so that noise that is left after smoothing is not stretched as far as real shapes."""
DISCRIMINANT_SHRINKAGES = (0.3, 0.2)
"""Of the covariance, and of the directions in which the class means do not differ. The result is much like PLS-DA."""
OTHER_COLUMNS_PRIOR = 3.0
"""A few columns are drowned by the spectrum in every other metric, so their own members stand against many."""

# --- Boosted trees. Chosen on the arena tables. ---

BOOSTING_ROWS = (400, 2000)
"""Their prior weight rises from nothing to its full value between these sizes of table."""
BOOSTING_PRIOR = 6.0
BOOSTING_ROUNDS = (50, 100, 200, 400)
LEARNING_RATE = 0.06
LEAF_RIDGE = 1.0
BAG_SHARE = 0.85

# --- The mixture of normals. Chosen on the simulated and numeric tables. ---

MIXTURE_RELEVANCE = (0.02, 0.15)
"""A column starts to enter at the first share of the best column's relevance, and is wholly in from the second."""
MIXTURE_COLUMNS = 8
"""A normal in more has too many parameters to learn from a share of one class's rows."""
POOLING_ROWS = (1.0, 100.0)
"""How many rows the covariance that all components share counts for in each, in the two fits that are averaged."""
HEAD_START = 4.0
"""In log likelihood. The stack was tuned on the held-out rows, and labels understate what a right shape is worth."""
MOST_MIXTURE_WEIGHT = 0.9
"""Labels test the normals only as far as they predict, so the neighbours, which assume less, always keep a say."""

# --- The width of intervals. Chosen on the planted and simulated tables. ---

VARIANCE_WEIGHTS = (0.4, 1.2)
"""Of the Gaussian process's variance, and of the variance between members. They overlap, as estimates of one error."""
UNSEEN_VARIANCE = 0.025
"""Of a logit, for detail that every member misses. Without it, intervals narrow faster than the error falls."""
MIXTURE_INFLATION = 1.5
"""Of the mixture's variance, whose formula takes each row's component as known."""

# --- Rare values. Chosen by reasoning, and tried on the heart data of four hospitals. ---

CREDIBLE_ROWS = (1, 10)
"""A category has no say of its own with the first number of training rows, and a full say from the second."""
CREDIBLE_EVIDENCE = 2.0
"""It has a full say too with this log Bayes factor for class shares of its own. Chosen on the arena table anneal."""
CREDIBLE_BLANKS = (5, 20)
"""The same for a blank, which elsewhere may be common and mean something else."""
WILD_JUMP = 8.0
"""A cell is wild beyond a jump by this factor in the distance from its column's median."""
