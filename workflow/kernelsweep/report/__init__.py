"""The static site that shows a run's tables."""
