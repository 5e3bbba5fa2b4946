// The pretrained models that `npm run test:models` builds.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../paths.js';

const { graph, model, op, T, value } = require('../../../test/runtimes/onnx/models.ts');

export const pretrained = (name: string): string => join(ROOT, '.tools', 'models', name, 'onnx', 'model.onnx');

/** Says so if one of these files is missing, so that the other suites can go on. */
export function isBuilt(...paths: string[]): boolean {
  const missing = paths.find((path) => !existsSync(path));
  if (missing) console.error(`skipped: ${missing} is missing. "npm run test:models" builds it`);
  return !missing;
}

/** MiniLM with the usual mean over the unmasked tokens, as `embedding`. Protobuf merges two models that are joined. */
export function pooledEncoder(folder: string): string {
  const nodes = [
    op('Cast', 'attention_mask', 'pool_mask', { to: T.float32 }),
    op('Unsqueeze', 'pool_mask', 'pool_row', { axes: [1] }),
    op('MatMul', 'pool_row last_hidden_state', 'pool_sum'),
    op('ReduceSum', 'pool_row', 'pool_count'),
    op('Div', 'pool_sum pool_count', 'embedding'),
  ];
  const pooling = model(graph([], nodes, [value('embedding')]), { opsetImport: [] });
  const path = join(folder, 'pooled.onnx');
  writeFileSync(path, Buffer.concat([readFileSync(pretrained('minilm')), pooling]));
  return path;
}
