"""What the tables say: standings, tuning, correctness and changes between runs."""
