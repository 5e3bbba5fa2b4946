// Stands in for what a page does without. It is like a machine with no disk, whose models stay in memory. Its runtime cannot
// save an optimized graph, so there is none to search, and the listener compares its tensors. It does not capture jax-js.
import { unexpected } from '../../errors.js';

function refuse(): never {
  throw new Error('that is not possible in a page');
}

export {
  refuse as attach,
  refuse as closeSync,
  refuse as compareTensors,
  refuse as copyFileSync,
  refuse as fileURLToPath,
  refuse as fstatSync,
  refuse as mkdtempSync,
  refuse as openSync,
  refuse as readFileSync,
  refuse as readSync,
  refuse as realpathSync,
  refuse as rmSync,
  refuse as Search,
  refuse as statSync,
  refuse as tmpdir,
  refuse as writeFileSync,
};

const nothing = (): undefined => undefined;

export { nothing as existsSync, nothing as isMainFile, nothing as manifestAbove, nothing as specifierOfEntry };

export const jaxTensors = { is: nothing };

export const availableParallelism = (): number => 1;

/** A page cannot see a package being loaded. */
export function hookLoaders(): never {
  throw unexpected('ARGUMENT', 'runtime', "the exports of the runtime's package, as in attach('onnx', ort)", undefined);
}
