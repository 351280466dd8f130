# The documented columns of each table, by Arrow type.
trials:
  string: [device, origin, operation, size, implementation, config, status, message, metric_note,
    energy_note]
  int64: [format_version, registers, spill_bytes, shared_bytes, order]
  double: [error, error_limit, time_us, spread, occupancy, energy_mj, power_w, gflop_per_j,
    sustained_time_us, sustained_clock_mhz, memory_clock_mhz, temperature_c, idle_power_w]
  bool: [pareto]
summary:
  string: [device, origin, operation, size, implementation, config, status, message, metric_note,
    energy_note, kind, language, dimensions, unit, baseline, bound, objective, default_config,
    flags]
  int64: [format_version, registers, spill_bytes, shared_bytes, space_size, samples]
  double: [error, error_limit, time_us, spread, occupancy, energy_mj, power_w, gflop_per_j,
    sustained_time_us, sustained_clock_mhz, memory_clock_mhz, temperature_c, idle_power_w, flops,
    bytes, speedup, limit_fraction, default_time_us, clock_mhz]
  bool: [rival]
checks:
  string: [device, origin, operation, size, implementation, config, status, message, check]
  int64: [format_version]
  double: [error, error_limit]
environment:
  string: [device, origin, kind, name, details, suite, strategy, commit, measured_at]
  int64: [multiprocessors, cache_bytes, capability, seed, budget, format_version]
  double: [bandwidth, fp32, fp64, fp16, tensor_fp16]
catalogue:
  string: [definition, implementation, kind, language, description, parameters, script, sources]
  int64: [format_version]
  bool: [selected]
profiles:
  string: [device, origin, operation, size, implementation, config, kernel, stalls, report_file,
    message]
  int64: [launch, format_version]
  double: [duration_us, memory_throughput, dram_throughput, compute_throughput, achieved_occupancy]
strategies:
  string: [device, origin, operation, size, implementation, strategy]
  int64: [seed, evaluations, format_version]
  double: [fraction_of_optimum]
