# Every parameter of the workflow. docs/config.md describes each key.
version: 1
seed: 0
results: results  # each data set gets a folder here
reproduction: true  # run the replicas of the published protocols, and write results/README.md

# Any key of the sections below can also be set inside one data set, for it alone.
datasets:
  children:
    title: Children
    overwrite: true  # git, not multimix, wrote the results in a fresh clone
    generate: {n_per_sex: 1000, seed: 37}  # the tutorial's own rows
    label: sex
    replica: children
    selection:
      cells: full
  prostate:
    title: Prostate cancer trial
    overwrite: true
    path: src/multimix/datasets/prostate.csv
    id: patient
    label: stage
    time: dtime
    event: dead
    treatment: rx
    outcomes: [dead]
    outcomes_by: rx
    transforms: {sz: sqrt, ap: log}
    replica: prostate
    selection:
      cells: [[bm, wt, hg], [sbp, dbp]]
    inference:
      bootstrap: 500
      lrt: 199
      stability: 100
    analysis:
      shifts: [-2.0, -1.0, 1.0, 2.0]
    short_form:
      enabled: true

selection:
  n_components: [1, 2, 3, 4, 5, 6]
  cells: search  # or independent, full, classes, profiles-equal-zero and its like, or cells
  criterion: bic  # or aic, icl, sabic, caic
  n_init: 40  # starts for each model
  max_iter: 2000  # passes over the data for one start
  tol: 1.0e-8  # log-likelihood per row still to gain
  search_rows: 3000  # the search explores on a sample of this size
  search_iter: 80  # passes for one start while it explores
  jobs: 2  # with given cells, the values of K are shared among this many jobs

inference:  # numbers of replicates; 0 turns one off
  enumerate: false  # fit the chosen structure with each K; lrt turns it on too
  bootstrap: 0  # intervals for the parameters
  lrt: 0  # the likelihood-ratio test of each K against the one before
  stability: 0  # how well each cluster survives resampling
  imputations: 0  # completed copies of the table, for multiple imputation
  n_init: 10  # fresh starts in each replicate of lrt and stability
  error_budget: 2.0e+11  # standard errors are computed up to this many rows × parameters²
  jobs: 2  # the replicates are shared among this many jobs; results do not depend on it

analysis:
  reference_cluster: 0  # what the others are compared with
  reference_levels: {}  # predictor or treatment to its reference level
  cohort: null  # a second table, in which to replicate the model
  shifts: []  # of the unseen values, in standard deviations; [] turns the sensitivity analysis off
  shift_columns: []  # [] shifts every column that has an order

clusters:  # changing these refits nothing
  names: []  # by number, such as [mild, severe] or {1: severe}
  order: []  # of showing, by number or by name

short_form:
  enabled: false  # a points table on a few columns, and a page that scores one person
  n_columns: null  # null takes the fewest that reach the agreement
  agreement: 0.95  # with the whole model, cross-validated

missingness:
  rates: [0.10, 0.15, 0.20, 0.25, 0.30]  # [] turns the study off
  replicates: 20
  depends_on: null  # null deletes completely at random; a column's name makes it depend on that
  not_at_random: false  # true deletes high values more often
  max_rows: 5000  # a larger table is sampled for this study

impute:
  method: auto  # or average, of ten larger mixtures; or model, for the chosen one

discretize:
  method: information  # or marginal, univariate, quantile, kmeans
  total_bins: null  # over all continuous columns; null lets the method choose

validation:
  protocols: [simulated, observed]  # observed needs a label; [] turns validation off
  folds: 20  # hold-outs for each protocol and rate
  methods: [information, marginal, univariate, quantile, kmeans]
  trees: 100
  max_rows: 2000  # a larger table is sampled, and simulated tables are this large at most
  alpha: 0.05

report:
  formats: [svg]  # of the files in figures/; also pdf and png
  describe: null  # columns outside the model for Table 1; null takes all that suit
