"""Array-level building blocks. They take clean input and know no estimators."""
