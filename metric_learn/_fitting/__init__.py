"""Ways of fitting that several algorithms share. They know no estimators."""
