"""The ranker's training data: generated sentences with their meanings, rules for its conditions, painted patches."""
