"""What the scikit-learn estimators share. Importing `estimator` needs the sklearn extra."""
