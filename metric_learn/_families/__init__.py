"""What several algorithms share above the base classes: one way of fitting each."""
