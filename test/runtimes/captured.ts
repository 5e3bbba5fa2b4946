import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { openDump, withTensorDump } from '../../lib/index.js';
import { ROOT } from '../support/process.js';
import { scratch } from '../support/scratch.js';

export const REGISTER = join(ROOT, 'dist', 'runtimes', 'register.js');
export const fixture = (name: string) => join(import.meta.dirname, 'fixtures', name);
export const load = createRequire(import.meta.url);

/** jax-js's current back end, which it does not export. */
export function jaxBackend() {
  const folder = dirname(load.resolve('@jax-js/jax'));
  const file = readdirSync(folder).find((name) => /^backend-.*\.cjs$/.test(name));
  return load(join(folder, file)).getBackend();
}

/** All that a dump holds. It stays readable until the test ends. */
export function contents(path: string) {
  const dump = openDump(path);
  onTestFinished(() => dump.close());
  const events = [...dump.events()];
  const ofKind = (kind: string) => events.filter((event) => event.kind === kind);
  const tensors = ofKind('tensor');
  const outputs = tensors.filter((tensor) => tensor.role === 'output');
  return {
    path,
    tensors,
    outputs,
    tasks: ofKind('begin'),
    ends: ofKind('end'),
    errors: ofKind('end').flatMap((end) => end.error ?? []),
    notes: ofKind('note').map((note) => note.message),
    skipped: ofKind('hole').filter((hole) => hole.cause === 'skipped'),
    steps: [...new Set(ofKind('begin').map((task) => `${task.model} ${task.step}`))],
    values: (name: string) => tensors.filter((tensor) => tensor.name === name).map((tensor) => [...tensor.read()]),
  };
}

/** Runs a program in this process, and returns what was recorded of it. */
export async function captured(program: (dump) => unknown, options = {}) {
  const path = await withTensorDump({ dir: scratch(), bufferBytes: 2 ** 22, ...options }, async (dump) => {
    await program(dump);
    return dump.path;
  });
  return contents(path);
}
