"""Ways of fitting that several features share. They know no estimators."""
