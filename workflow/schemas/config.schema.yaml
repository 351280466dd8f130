$schema: https://json-schema.org/draft/2020-12/schema
description: Settings of a kernelsweep run. config/README.md explains them.
type: object
additionalProperties: false
properties:
  suite:
    enum: [smoke, default, full]
    default: default
  operations:
    type: [array, "null"]
    items: {type: string}
    default: null
  devices:
    type: array
    items: {type: string}
    minItems: 1
    default: [auto]
  seed:
    type: integer
    minimum: 0
    maximum: 9223372036854775807
    default: 0
  strategy: &strategy
    type: string
    default: auto
  strategy_options: &strategy_options
    type: object
    default: {}
  budget: &budget
    type: [integer, "null"]
    minimum: 1
    default: null
  budget_seconds: &budget_seconds
    type: [number, "null"]
    exclusiveMinimum: 0
    default: null
  objective: &objective
    type: array
    items: {type: string}
    minItems: 1
    default: [time]
  replay_strategies:
    type: array
    items: {type: string}
    default: [auto, random_sample, genetic_algorithm, diff_evo, pso, simulated_annealing, greedy_ils]
  replay_seeds:
    type: integer
    minimum: 1
    maximum: 1000
    default: 20
  timeout:
    type: number
    exclusiveMinimum: 0
    maximum: 1000000
    default: 30
  cores:
    type: [integer, "null"]
    minimum: 1
    default: null
  kernels:
    type: [string, "null"]
    default: null
  c_compiler:
    type: [string, "null"]
    default: null
  fortran_compiler:
    type: [string, "null"]
    default: null
  scripts:
    type: array
    items: {type: string}
    default: []
  imports:
    type: array
    items: {type: string}
    default: []
  compare_to:
    type: [string, "null"]
    default: null
  cluster:
    type: object
    default: {}
    additionalProperties: # by device
      type: object
      additionalProperties: {type: [integer, string]}
  overrides:
    type: object
    default: {}
    additionalProperties: # by operation
      type: object
      properties:
        strategy: *strategy
        strategy_options: *strategy_options
        budget: *budget
        budget_seconds: *budget_seconds
        objective: *objective
        sizes: {type: [object, array], items: {}, default: {}}
        tune: {type: object, default: {}}
        inputs: {type: [object, string], default: {}}
