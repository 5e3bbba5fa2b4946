// The files that `replay` adds to the folder of a run that it made.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, TensorDumpError } from '../../errors.js';
import type { Float16Advice } from '../../replayed.js';

/** It is empty, and only tells such a run from a program's. */
export const REPLAY_MARK = '.replay';
/** What `--precision float16` found. It is a file of its own, since a list of nodes has no bound. */
export const ADVICE_FILE = 'float16.json';

export function markAsReplay(run: string): void {
  writeFileSync(join(run, REPLAY_MARK), '', { mode: 0o600 });
}

export const isReplay = (run: string): boolean => existsSync(join(run, REPLAY_MARK));

export function saveAdvice(run: string, advice: Float16Advice): void {
  writeFileSync(join(run, ADVICE_FILE), JSON.stringify(advice), { mode: 0o600 });
}

const isSize = (size: unknown): boolean => size === null || typeof size === 'number';

/** Undefined for any other run. */
export function readAdvice(run: string): Float16Advice | undefined {
  const path = join(run, ADVICE_FILE);
  if (!existsSync(path)) return undefined;
  try {
    const { keep, unnamed, causes, error }: Float16Advice = JSON.parse(readFileSync(path, 'utf8'));
    const texts = [...keep.values(), ...causes.flatMap(({ name, op, kind }) => [name, op, kind])];
    const sizes = [unnamed, error, ...causes.map(({ size }) => size)];
    if (texts.some((text) => typeof text !== 'string') || !sizes.every(isSize))
      throw new Error('a field has the wrong type');
    return { keep, unnamed, causes, error };
  } catch (cause) {
    throw new TensorDumpError('DAMAGED', `${path} is damaged (${messageOf(cause)}). Replay the step again.`, { cause });
  }
}
