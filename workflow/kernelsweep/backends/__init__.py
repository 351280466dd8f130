"""One compiler and one way of running plans for each language."""
