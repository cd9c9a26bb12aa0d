$schema: https://json-schema.org/draft/2020-12/schema
description: The config of the multimix workflow, format version 1. A key left out takes its default.
type: object
additionalProperties: false
required: [datasets]
properties:
  version: {const: 1, default: 1}
  seed: {type: integer, minimum: 0, maximum: 4294967295, default: 0}
  results: {$ref: "#/$defs/folder", default: results}
  reproduction: {type: boolean, default: false}
  datasets:
    type: object
    minProperties: 1
    propertyNames: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]*$"}
    additionalProperties: {$ref: "#/$defs/dataset"}
  selection: {$ref: "#/$defs/selection"}
  inference: {$ref: "#/$defs/inference"}
  missingness: {$ref: "#/$defs/missingness"}
  discretize: {$ref: "#/$defs/discretize"}
  validation: {$ref: "#/$defs/validation"}
  report: {$ref: "#/$defs/report"}

$defs:
  folder: {type: string, pattern: "^[^{}]+$"}
  column: {type: [string, integer, "null"]}
  columns: {type: array, items: {type: [string, integer]}, uniqueItems: true}
  method: {enum: [information, marginal, univariate, quantile, kmeans]}
  partition:
    anyOf:
      - enum: [independent, full, null]
      - {type: array, items: {$ref: "#/$defs/columns"}}

  dataset:
    type: [object, "null"]
    additionalProperties: false
    properties:
      title: {type: [string, "null"], default: null}
      folder: {type: [string, "null"], pattern: "^[^{}]+$", default: null}
      path: {type: [string, "null"], default: null}
      generate:
        type: [object, "null"]
        default: null
        additionalProperties: false
        required: [n_per_sex, seed]
        properties:
          n_per_sex: {type: integer, minimum: 10}
          seed: {type: integer, minimum: 0, maximum: 4294967295}
      read:
        type: object
        default: {}
        additionalProperties: false
        properties:
          sep: {type: string}
          decimal: {enum: [".", ","]}
          encoding: {type: string}
          header_row: {type: integer, minimum: 0}
          sheet: {type: string}
          missing: {type: array, items: {type: [string, number]}}
      id: {$ref: "#/$defs/column", default: null}
      label: {$ref: "#/$defs/column", default: null}
      drop: {$ref: "#/$defs/columns", default: []}
      categorical: {$ref: "#/$defs/columns", default: []}
      continuous: {$ref: "#/$defs/columns", default: []}
      transforms: {type: object, additionalProperties: {enum: [none, sqrt, log, log1p]}, default: {}}
      families: {type: object, additionalProperties: {type: string}, default: {}}
      weights: {$ref: "#/$defs/column", default: null}
      weight_kind: {enum: [frequency, sampling, null], default: null}
      covariates: {$ref: "#/$defs/columns", default: []}
      outcomes: {$ref: "#/$defs/columns", default: []}
      outcomes_by: {$ref: "#/$defs/column", default: null}
      replica: {enum: [children, prostate, null], default: null}
      selection: {$ref: "#/$defs/selection"}
      inference: {$ref: "#/$defs/inference"}
      missingness: {$ref: "#/$defs/missingness"}
      discretize: {$ref: "#/$defs/discretize"}
      validation: {$ref: "#/$defs/validation"}
      report: {$ref: "#/$defs/report"}

  selection:
    type: object
    additionalProperties: false
    properties:
      n_components:
        type: array
        items: {type: integer, minimum: 1, maximum: 100}
        minItems: 1
        uniqueItems: true
        default: [1, 2, 3, 4, 5, 6]
      cells:
        description: search, independent, full, a list of cells, or a list of such partitions
        default: search
        anyOf:
          - const: search
          - $ref: "#/$defs/partition"
          - {type: array, items: {$ref: "#/$defs/partition"}}
      criterion: {enum: [bic, aic, icl, sabic, caic], default: bic}
      n_init: {type: integer, minimum: 1, default: 40}
      max_iter: {type: integer, minimum: 1, default: 2000}
      tol: {type: number, minimum: 0, default: 1.0e-8}
      jobs: {type: integer, minimum: 1, default: 2}

  inference:
    type: object
    additionalProperties: false
    properties:
      bootstrap: {type: integer, minimum: 0, not: {const: 1}, default: 0}
      lrt: {type: integer, minimum: 0, default: 0}
      stability: {type: integer, minimum: 0, default: 0}
      imputations: {type: integer, minimum: 0, default: 0}
      n_init: {type: integer, minimum: 1, default: 10}
      jobs: {type: integer, minimum: 1, default: 2}

  missingness:
    type: object
    additionalProperties: false
    properties:
      rates:
        type: array
        items: {type: number, minimum: 0.001, maximum: 0.95}
        uniqueItems: true
        default: []
      replicates: {type: integer, minimum: 1, default: 20}
      depends_on: {$ref: "#/$defs/column", default: null}
      max_rows: {type: integer, minimum: 50, default: 5000}

  discretize:
    type: object
    additionalProperties: false
    properties:
      method: {$ref: "#/$defs/method", default: information}
      total_bins: {type: [integer, "null"], minimum: 1, default: null}

  validation:
    type: object
    additionalProperties: false
    properties:
      protocols: {type: array, items: {enum: [simulated, observed]}, uniqueItems: true, default: []}
      folds: {type: integer, minimum: 2, default: 20}
      methods:
        type: array
        items: {$ref: "#/$defs/method"}
        minItems: 1
        uniqueItems: true
        default: [information, marginal, univariate, quantile, kmeans]
      trees: {type: integer, minimum: 1, default: 100}
      max_rows: {type: integer, minimum: 50, default: 2000}
      alpha: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, default: 0.05}

  report:
    type: object
    additionalProperties: false
    properties:
      formats: {type: array, items: {enum: [svg, pdf, png]}, minItems: 1, uniqueItems: true, default: [svg]}
