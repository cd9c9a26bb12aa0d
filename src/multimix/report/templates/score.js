// The cluster probabilities of one row, as `predict_proba` gives them. A factor that is the same in
// all components, such as a Jacobian, is left out.

const dot = (a, b) => a.reduce((sum, value, at) => sum + value * b[at], 0);
const clip = (x, low, high) => Math.min(Math.max(x, low), high);
const logNormal = (z) => -0.5 * z * z - 0.5 * Math.log(2 * Math.PI);

function logSumExp(logs) {
  const largest = logs.reduce((a, b) => Math.max(a, b), -Infinity);
  return largest + Math.log(logs.reduce((sum, log) => sum + Math.exp(log - largest), 0));
}

function logGamma(x) {
  if (x < 15) return logGamma(x + 1) - Math.log(x);
  const series = 1 / (12 * x) - 1 / (360 * x ** 3) + 1 / (1260 * x ** 5);
  return (x - 0.5) * Math.log(x) - x + 0.5 * Math.log(2 * Math.PI) + series;
}

// The normal tail beyond x ≥ 0, over the density at x.
function mills(x) {
  let sum = 0;
  if (x > 2) {
    for (let n = 200; n > 0; n--) sum = n / (x + sum);
    return 1 / (x + sum);
  }
  for (let n = 1, term = x; n < 80; n += 2, term *= (x * x) / n) sum += term;
  return 0.5 / Math.exp(logNormal(x)) - sum;
}

// For a standard normal between a and b: the log-probability, the mean, and the variance lost.
function truncated(a, b) {
  const mirrored = a + b < 0;
  const [near, far] = mirrored ? [-b, -a] : [a, b];
  const decay = Math.exp(((near - far) * (near + far)) / 2), peak = Math.exp(logNormal(near));
  const inner = mills(Math.abs(near)), outer = decay * mills(far);
  const mass = Math.max(near < 0 ? 1 - peak * (inner + outer) : inner - outer, 1e-14);
  const atNear = (near < 0 ? peak : 1) / mass, atFar = atNear * decay, mean = atNear - atFar;
  const log = Math.log(mass) + (near < 0 ? 0 : logNormal(near));
  return [log, mirrored ? -mean : mean, mean * mean - near * atNear + far * atFar];
}

function gridPosition({ edges, tied, tails, fences }, x) {
  if (x < fences[0] || x > fences[1]) return NaN;
  const s = edges.filter((edge) => edge <= x).length;
  const outer = s === 0 || s === edges.length || tied[s] !== null;
  return s + (outer ? 0.5 : clip((x - edges[s - 1]) / (edges[s] - edges[s - 1]), 1e-9, 1 - 1e-9));
}

// A level's number, a position on a grid, or a value in standard units. NaN if there is no answer.
function encoded(field, answer) {
  if (answer === null || answer === undefined || answer === "") return NaN;
  if (field.levels) return field.levels.includes(answer) ? field.levels.indexOf(answer) : NaN;
  let x = Number(answer);
  if (field.grid) return gridPosition(field.grid, x);
  if (field.power) {
    const { power, origin, sign, nearest } = field.power, distance = sign * (x - origin);
    x = sign * (power ? Math.max(distance, 0) ** power : Math.log(distance > 0 ? distance : nearest));
  }
  return (x - field.center) / field.scale;
}

function whitenedTerms(side, answers) {
  if (!side) return [];
  const terms = [], isMissing = new Map();
  for (const field of side.fields) {
    const z = encoded(field, answers.get(field.name)), missing = Number.isNaN(z);
    const unknown = missing && !side.incomplete.includes(field.name) ? NaN : 0;
    isMissing.set(field.name, Number(missing));
    if (field.levels) terms.push(...field.levels.slice(1).map((_, at) => unknown + (z === at + 1)));
    else terms.push(unknown + (z || 0) * field.scale + field.center);
  }
  terms.push(...side.incomplete.map((name) => isMissing.get(name)));
  const centered = terms.map((term, at) => term - side.center[at] || 0);
  return centered.map((_, to) => dot(centered, side.whitening.map((row) => row[to])));
}

// What is known of a normal vector after one sum of it is seen, exactly or within bounds.
function update(mean, covariance, link, pull, shrink) {
  link.forEach((one, r) => {
    mean[r] += pull * one;
    link.forEach((two, c) => (covariance[r][c] -= shrink * one * two));
  });
}

const LOG_DENSITY = {
  normal(cell, k, row, { widths }) {
    const logs = cell.probability[k].map((probability, combination) => {
      let rest = combination, log = Math.log(probability);
      for (const name of [...cell.categorical].reverse()) {
        if (row.get(name) >= 0 && row.get(name) !== rest % widths.get(name)) return -Infinity;
        rest = Math.floor(rest / widths.get(name));
      }
      const mean = [...cell.mean[k][combination]], covariance = cell.covariance[k].map((r) => [...r]);
      cell.numeric.forEach((name, j) => {
        if (Number.isNaN(row.get(name))) return;
        const variance = covariance[j][j], gap = row.get(name) - mean[j];
        log += logNormal(gap / Math.sqrt(variance)) - 0.5 * Math.log(variance);
        update(mean, covariance, [...covariance[j]], gap / variance, 1 / variance);
      });
      return log;
    });
    return logSumExp(logs);
  },

  counts(cell, k, row) {
    const y = row.get(cell.numeric[0]), rate = cell.rate[k];
    if (!(y >= 0)) return 0;
    if (!cell.dispersion) return y * Math.log(rate) - rate;
    const size = 1 / cell.dispersion[k], rising = logGamma(y + size) - logGamma(size);
    return rising + y * Math.log(rate / size) - (y + size) * Math.log1p(rate / size);
  },

  latent(cell, k, row, { adjusters }) {
    const traits = [...cell.trait_mean[k]], spread = Math.exp(cell.trait_log_variance[k][0]);
    const covariance = traits.map((_, r) => traits.map((_, c) => (r === c ? spread : 0)));
    let log = 0;
    cell.items.forEach(({ column, lookup, exact, knots }, j) => {
      const position = row.get(column), s = lookup[Math.floor(position)];
      if (!(s >= 0)) return;
      const loading = cell.loading[k][j], link = covariance.map((line) => dot(line, loading));
      const shift = cell.effect ? dot(cell.effect[0][j], adjusters) : 0;
      const mean = cell.mean[k][j] + dot(loading, traits) + shift;
      const sd = Math.sqrt(cell.variance[k][j] + dot(link, loading));
      const a = (knots[s] - mean) / sd, b = (knots[s + 1] - mean) / sd;
      const z = a + (position % 1) * (b - a);
      const [own, moved, lost] = exact[s] ? [logNormal(z) - Math.log(sd), z, 1] : truncated(a, b);
      log += own;
      update(traits, covariance, link, moved / sd, lost / (sd * sd));
    });
    return log;
  },
};

// `answers` is a Map from a column's name to a number, or to the text of a level.
function probabilities(model, answers) {
  const row = new Map(model.fields.map((f) => [f.name, encoded(f, answers.get(f.name))]));
  const widths = new Map(model.fields.map((f) => [f.name, f.levels?.length]));
  const context = { widths, adjusters: whitenedTerms(model.adjusters, answers) };
  const { probability, coefficient } = model.membership;
  const terms = [1, ...whitenedTerms(model.covariates, answers)];
  const logs = model.cluster_of.map((_, k) =>
    model.cells.reduce(
      (log, cell) => log + LOG_DENSITY[cell.kind](cell, k, row, context),
      probability ? Math.log(probability[k]) : dot(coefficient[k], terms),
    ),
  );
  const total = logSumExp(logs), found = model.labels.map(() => 0);
  logs.forEach((log, k) => (found[model.cluster_of[k]] += Math.exp(log - total)));
  return found;
}
