// Splits the error of a quantized layer's output into what came in with its input and what the layer made.
//
// For y = x W, that error is dx W + x dW + r: the input's error, the weights' error, and any other rounding. The
// dump has no weights. But over its many columns, the inner products between the rows of each term are in proportion to
// those of dx, of x, and of the identity matrix. Fitting the error's Gram matrix with those three gives the size of each.

/** A square matrix, by rows. */
type Square = number[][];
type Rows = readonly ArrayLike<number>[];

/** Keeps a Gram matrix of rows that repeat invertible. */
const RIDGE = 1e-4;
const FITS = 2;
const SWEEPS = 200;

export function dot(x: ArrayLike<number>, y: ArrayLike<number>, length = x.length): number {
  let sum = 0;
  for (let i = 0; i < length; i++) sum += x[i] * y[i];
  return sum;
}

/** Scaled to a trace of 1. */
function gramOf(rows: Rows): Square {
  const lower = rows.map((row, i) => rows.slice(0, i + 1).map((other) => dot(row, other)));
  const trace = lower.reduce((sum, row, i) => sum + row[i], 0);
  return rows.map((_, i) => rows.map((_, j) => lower[Math.max(i, j)][Math.min(i, j)] / trace));
}

/** The lower triangle L with L Lᵀ = `matrix`. */
function cholesky(matrix: Square): Square {
  const lower = matrix.map((row) => row.map(() => 0));
  for (let i = 0; i < matrix.length; i++) {
    for (let j = 0; j <= i; j++) {
      const rest = matrix[i][j] - dot(lower[i], lower[j], j);
      lower[i][j] = i === j ? Math.sqrt(rest) : rest / lower[j][j];
    }
  }
  return lower;
}

/** L⁻¹ M L⁻ᵀ, flattened. */
function whitened(matrix: Square, lower: Square): number[] {
  const solve = (column: number[]) => {
    const solved: number[] = [];
    for (const [i, row] of lower.entries()) solved.push((column[i] - dot(row, solved, i)) / row[i]);
    return solved;
  };
  const half = matrix.map(solve);
  return half.flatMap((_, i) => solve(half.map((row) => row[i])));
}

/** Least squares with no negative weight, by coordinate descent. */
function leastSquares(terms: number[][], target: number[]): number[] {
  const products = terms.map((term) => terms.map((other) => dot(term, other)));
  const wanted = terms.map((term) => dot(term, target));
  const weights = terms.map(() => 0);
  for (let sweep = 0; sweep < SWEEPS; sweep++)
    for (const [i, row] of products.entries())
      weights[i] = Math.max(0, weights[i] + (wanted[i] - dot(row, weights)) / row[i]);
  return weights;
}

/** The share of the squared `outputError` that `inputError` does not account for. NaN if the rows cannot tell. */
export function ownShare(input: Rows, inputError: Rows, outputError: Rows): number {
  const identity = input.map((_, i) => input.map((_, j) => Number(i === j) / input.length));
  const terms = [gramOf(inputError), gramOf(input), identity];
  const observed = gramOf(outputError);
  let weights = [0.5, 0.5, 0];
  // A few rows may be far larger than the rest, so each fit is weighted by the covariance that the one before it found.
  for (let round = 0; round < FITS; round++) {
    const mixed = (i: number, j: number) => terms.reduce((sum, term, k) => sum + weights[k] * term[i][j], 0);
    const covariance = identity.map((row, i) => row.map((one, j) => RIDGE * one + mixed(i, j)));
    const lower = cholesky(covariance);
    const found = leastSquares(
      terms.map((term) => whitened(term, lower)),
      whitened(observed, lower),
    );
    weights = found.map((weight) => weight / (found[0] + found[1] + found[2]));
  }
  return 1 - weights[0];
}
