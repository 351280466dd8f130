"""Choose which configurations to try. Only this layer imports Kernel Tuner."""
