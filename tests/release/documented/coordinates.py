class Coordinates:
    """Improve one parameter at a time."""

    def __call__(self, cost, searchspace):
        best = searchspace.get_random_sample(1)[0]
        for index in range(searchspace.num_params):
            others = searchspace.get_param_neighbors(best, index, "Hamming", False)
            line = [best] + [(*best[:index], value, *best[index + 1 :]) for value in others]
            costs = cost.eval_all(line)  # a batch compiles in parallel
            best = line[costs.index(min(costs))]
