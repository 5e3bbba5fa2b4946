import { messageOf, TensorDumpError, unexpected } from '../errors.js';
import { jsonNumber } from '../json.js';
import { MAX_DETAILS_BYTES } from '../layout.js';
import { fitsIn } from './names.js';
import type { TaskOptions } from './recorder.js';

const spellOut = (_key: string, value: unknown): unknown =>
  typeof value === 'bigint' ? String(value) : typeof value === 'number' ? jsonNumber(value) : value;

/** A replacer makes JSON.stringify three times slower, so it is used only when plain JSON would lose something. */
function stringify(details: object): string {
  try {
    const plain = JSON.stringify(details);
    if (!plain.includes('null')) return plain;
  } catch {
    // A BigInt. Any other cause throws again below.
  }
  return JSON.stringify(details, spellOut);
}

const isText = (value: unknown): boolean => typeof value === 'string';
const areNames = (value: unknown): boolean => value === undefined || (Array.isArray(value) && value.every(isText));
const isObject = (value: unknown): boolean => value === undefined || (typeof value === 'object' && value !== null);

function isEmpty(details: Record<string, unknown>): boolean {
  for (const key in details) if (details[key] !== undefined && details[key] !== null) return false;
  return true;
}

/** What a task says of itself besides its name, as JSON. Empty if there is nothing. */
export function detailsOf(name: string, options: TaskOptions): string {
  const { op, reads, scalars, phase, constants, source, module, python, session } = options;
  const details = { op, reads, scalars, phase, constants, source, module, python, session };
  if (isEmpty(details)) return '';
  const subject = (key = 'scalars'): string => `${key} of task ${JSON.stringify(name)}`;
  if (op !== undefined && !isText(op)) throw unexpected('ARGUMENT', subject('op'), 'a string', op);
  if (!areNames(reads)) throw unexpected('ARGUMENT', subject('reads'), 'an array of names', reads);
  if (!areNames(options.results))
    throw unexpected('ARGUMENT', subject('results'), 'an array of names', options.results);
  if (!isObject(scalars)) throw unexpected('ARGUMENT', subject(), 'an object', scalars);
  if (!isObject(constants)) throw unexpected('ARGUMENT', subject('constants'), 'an object', constants);
  if (phase !== undefined && phase !== 'forward' && phase !== 'backward') {
    throw unexpected('ARGUMENT', subject('phase'), 'forward or backward', phase);
  }
  let json: string;
  try {
    json = stringify(details);
  } catch (cause) {
    throw new TensorDumpError('ARGUMENT', `${subject()}: expected what JSON can hold: ${messageOf(cause)}`, { cause });
  }
  if (fitsIn(json, MAX_DETAILS_BYTES)) return json;
  throw unexpected('LIMIT', subject(), `at most ${MAX_DETAILS_BYTES} bytes of JSON`, Buffer.byteLength(json));
}
