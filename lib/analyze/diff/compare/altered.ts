// A wrong fusion can move the output of a float16 model by less than the tolerance. The dump has named that fusion, so
// the error is known not to be rounding, and the output gets no tolerance.
import type { Catalog } from '../pair/catalog.js';
import { otherSide, SIDES, type Sides } from '../sides.js';
import type { TensorPair } from './pair.js';

/** Whether a wrong fusion that only one side has altered this output there. */
export function isAlteredOnOneSide(pair: TensorPair, catalogs: Sides<Catalog>): boolean {
  return SIDES.some((side) => {
    const { name, role, step, model, stream } = pair[side];
    return catalogs[side].disagreements.some(
      (found) =>
        found.fusion &&
        role === 'output' &&
        found.step === step &&
        found.model === model &&
        found.stream === stream &&
        found.outputs.includes(name) &&
        !catalogs[otherSide(side)].disagreements.some(({ fusion }) => fusion?.name === found.fusion?.name),
    );
  });
}
