// TensorFlow.js numbers what has no name across the whole process, so those numbers depend on which tests ran before.
import type { DumpTensor } from '../../read/dump.js';

const NUMBERS = [
  // A layer: `dense_Dense3`
  /(?<=(^|\/)[a-z]\w*_[A-Z][A-Za-z\d]*?)\d+(?=\/)/g,
  // A model: `sequential_3`, `model3`
  /(?<=(^|\/)(sequential_|model))\d+(?=\/|$)/g,
  // A variable: `optimizer/3/Add`
  /(?<=^optimizer\/)\d+(?=\/)/g,
  // A layer's weight, as 0.1.0 named it: `optimizer/head/kernel_3/Add`
  /(?<=^optimizer\/.+\/.+)_\d+(?=\/[^/]*$)/g,
];

const namesOf = (tensors: readonly DumpTensor[]): string[] => tensors.flatMap(({ model, name }) => [model ?? '', name]);
const unnumbered = (name: string): string => NUMBERS.reduce((rest, number) => rest.replace(number, ''), name);

/** Whether two lists of tensors have other names, but only by such numbers. */
export function isRenumbered(a: readonly DumpTensor[], b: readonly DumpTensor[]): boolean {
  if (a.length !== b.length) return false;
  const theirs = namesOf(b);
  const changes = namesOf(a).flatMap((name, at) => (name === theirs[at] ? [] : [[name, theirs[at]]]));
  return changes.length > 0 && changes.every(([mine, other]) => unnumbered(mine) === unnumbered(other));
}
