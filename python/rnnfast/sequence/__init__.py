"""Networks over sequences of unequal length, and the estimators built on them."""
