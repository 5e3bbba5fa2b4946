// Models that a replay could trip over, in a form that the oldest runtime reads.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { HALF_CHAIN } from './faults.js';
import { float, graph, int64s, model, op, T, value, weight } from './models.js';

const OPSETS = [{ version: 17n }, { domain: 'com.microsoft', version: 1n }];
export const portable = (main) => model(main, { irVersion: 8n, opsetImport: OPSETS });

/** For x of [1, 2, 4]. Before 1.31, the kernels of one or both of these ops leave `mean` and `inv` empty. */
export function skipNorm(opType = 'SkipLayerNormalization') {
  const node = { ...op(opType, 'x x gain', 'a mean inv sum'), domain: 'com.microsoft' };
  const x = value('x', 'float32', [1, 2, 4]);
  return portable(graph([x], [node, op('Add', 'a sum', 'y')], 'y', [weight('gain', [1, 1, 1, 1])]));
}

/** Divides integers by x, once a Gather has found x in a table of three. In the file the division comes first. */
export const guardedDivision = () =>
  portable(
    graph(
      'x',
      [
        op('Cast', 'x', 'n', { to: T.int64 }),
        op('Div', 'twelve n', 'share'),
        op('Sub', 'n twelve', 'at'),
        op('Gather', 'table at', 'found'),
        op('Add', 'found share', 'sum'),
        op('Cast', 'sum', 'y', { to: T.float32 }),
      ],
      'y',
      [int64s('twelve', [12]), int64s('table', [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])],
    ),
  );

/** Its function gives a value of this type, which nothing declares. */
export function quantizingFunction(type) {
  const zero = op('Constant', '', 'zero', { value: weight('', Uint8Array.of(0), [], type) });
  const node = [zero, op('QuantizeLinear', 'value step zero', 'result')];
  const opsetImport = [{ version: 21n }, { domain: 'own', version: 1n }];
  const functions = [{ name: 'Pack', domain: 'own', input: ['value', 'step'], output: ['result'], node, opsetImport }];
  const nodes = [{ ...op('Pack', 'x one', 'packed'), domain: 'own' }, op('DequantizeLinear', 'packed one', 'y')];
  return model(graph('x', nodes, 'y', [weight('one', [1], [])]), { opsetImport, functions });
}

/** Takes 1 from x until it is 0, which a fraction never is. */
export function countdown() {
  const [index, go, goOn] = [value('i', 'int64', []), value('go', 'bool', []), value('goOn', 'bool')];
  const nodes = [op('Sub', 'a one', 'b'), op('Cast', 'b', 'goOn', { to: T.bool })];
  const body = graph([index, go, 'a'], nodes, [goOn, 'b']);
  const weights = [weight('yes', Uint8Array.of(1), [], 'bool'), weight('one', [1], [])];
  return portable(graph('x', [op('Loop', ['', 'yes', 'x'], 'y', { body })], 'y', weights));
}

/** Two floats, at the start of a file. */
export function externalWeight(name, location) {
  const externalData = Object.entries({ location, length: '8' }).map(([key, value]) => ({ key, value }));
  return { name, dataType: T.float32, dims: [2n], dataLocation: 1, externalData };
}

/** y = -(x * w), with w in weights.bin. */
export const scaled = () =>
  portable(graph('x', [op('Mul', 'x w', 'a'), op('Neg', 'a', 'y')], 'y', [externalWeight('w', 'weights.bin')]));

export const floats = (...values) => new Uint8Array(Float32Array.from(values).buffer);

export function writeFiles(folder, files) {
  for (const [name, bytes] of Object.entries(files)) {
    mkdirSync(join(folder, name, '..'), { recursive: true });
    writeFileSync(join(folder, name), bytes);
  }
}

/** Lays files out as the Hugging Face cache does: each is a link to a blob. Returns the folder of the links. */
export function writeAsInHubCache(folder, files) {
  const snapshot = join(folder, 'snapshots', 'main');
  mkdirSync(snapshot, { recursive: true });
  Object.entries(files).forEach(([name, bytes], index) => {
    writeFiles(folder, { [`blobs/${index}`]: bytes });
    symlinkSync(`../../blobs/${index}`, join(snapshot, name));
  });
  return snapshot;
}

/** What fixtures/onnx-random.cjs loads. Each takes an x of two floats. */
export function writeRandomProgramModels(folder) {
  const x = [value('x', 'float32', ['n'])];
  const pair = weight('pair', [2, 3]);
  const [index, go, goOn] = [value('i', 'int64', []), value('go', 'bool', []), value('goOn', 'bool', [])];
  const body = graph([index, go, 'a'], [op('Identity', 'go', 'goOn'), op('Mul', 'a pair', 'b')], [goOn, 'b']);
  const graphs = {
    chain: graph(x, [op('Mul', 'x pair', 'a'), op('Log', 'a', 'b'), op('Neg', 'b', 'y')], 'y', [pair]),
    lookup: graph(x, [op('Cast', 'x', 'at', { to: T.int64 }), op('Gather', 'pair at', 'y')], 'y', [pair]),
    half: graph(x, HALF_CHAIN.nodes, 'y', HALF_CHAIN.weights),
    noise: graph(x, [op('RandomUniformLike', 'x', 'r', { seed: float(7) }), op('Neg', 'r', 'y')], 'y'),
    loop: graph(x, [op('Loop', ['twice', '', 'x'], 'y', { body })], 'y', [pair, int64s('twice', [2], [])]),
  };
  writeFiles(folder, {
    ...Object.fromEntries(Object.entries(graphs).map(([name, main]) => [`${name}.onnx`, portable(main)])),
    'first/model.onnx': scaled(),
    'first/weights.bin': floats(10, 20),
    'second/model.onnx': scaled(),
    'second/weights.bin': floats(-1, -2),
  });
}
