import { figureLines } from '../../analyze/diff/wording.js';
import { formatShape, plural, positionOf } from '../../format.js';
import { compareTensors } from '../../native/comparison.js';
import { denseStats } from '../../native/kernels.js';
import { sizeOf } from '../../tensor/dtypes.js';
import { excerptLines, label, messageFrom, mismatchLines } from './lines.js';
import { denseOf, densePair, toleranceOf } from './operand.js';

/** The message is for the one of `expect` and `expect.not` that fails. */
export interface MatcherResult {
  pass: boolean;
  message(): string;
}

export function isFiniteTensor(value: unknown): MatcherResult {
  const tensor = denseOf(value, 'received');
  const { nan, posInf, negInf, firstNaN, firstInf } = denseStats(tensor);
  const first = firstNaN ?? firstInf;
  if (first === null) {
    const message = () => `expected a tensor with a NaN or an Inf, but every value of ${label(tensor)} is finite`;
    return { pass: true, message };
  }
  const message = () => {
    const counts = Object.entries({ NaN: nan, '+Inf': posInf, '-Inf': negInf }).filter(([, count]) => count > 0);
    const held = counts.map(([kind, count]) => plural(count, kind, kind)).join(', ');
    return messageFrom(
      `expected a finite tensor, but ${label(tensor)} has ${held} in ${plural(sizeOf(tensor.shape), 'value')}`,
      [
        `the first ${firstNaN === null ? 'Inf' : 'NaN'} is at ${formatShape(positionOf(first, tensor.shape))}`,
        ...excerptLines({ received: tensor }, first),
      ],
    );
  };
  return { pass: false, message };
}

export function isCloseToTensor(value: unknown, wanted: unknown, tolerance: unknown): MatcherResult {
  const { received, expected } = densePair(value, wanted);
  const comparison = compareTensors(received, expected, toleranceOf(tolerance));
  const message = () =>
    comparison.equal
      ? messageFrom(
          `expected the tensors to differ, but ${label(received)} is close to the other`,
          figureLines(comparison),
        )
      : messageFrom('expected the tensors to be close', mismatchLines(received, expected, comparison));
  return { pass: comparison.equal, message };
}
