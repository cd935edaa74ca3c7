"""Validated data: rows and tuples, their blocks, classes, samples and units."""
