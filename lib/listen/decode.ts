// Checks a page's message whole, before any of it is recorded. The collector trusts its arguments, and so does the reader
// the JSON that a dump holds.
import * as v from 'valibot';
import { type Call, MOST_TENSOR_BYTES, padded } from '../browser/protocol.js';
import { TensorDumpError } from '../errors.js';
import {
  DTYPE_NAMES,
  FLAG,
  MAX_DETAILS_BYTES,
  MAX_NAME_BYTES,
  MAX_NDIM,
  MOST_EDGES,
  NAN_USES,
  ROLES,
  TASK_TRAIT,
} from '../layout.js';
import { LONGEST_LABEL } from '../record/label.js';
import { fitsIn } from '../record/names.js';
import { LONGEST_REMARK } from '../record/sink.js';
import { byteLengthOf } from '../tensor/dtypes.js';

export const MOST_CALL_BYTES = 2 ** 22;
/** The reader walks a task's details by recursion. */
const DEEPEST_JSON = 64;

const upTo = (most: number) => v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(most));
const whole = upTo(Number.MAX_SAFE_INTEGER);
const text = (bytes: number) =>
  v.pipe(
    v.string(),
    v.check((given) => fitsIn(given, bytes), `expected at most ${bytes} bytes`),
  );
const bits = (mask: number) =>
  v.pipe(
    upTo(mask),
    v.check((given) => (given & ~mask) === 0, 'expected only known flags'),
  );
const name = text(MAX_NAME_BYTES);
const shape = v.pipe(v.array(whole), v.maxLength(MAX_NDIM));

const depthOf = (value: unknown, room: number): number =>
  typeof value !== 'object' || value === null || room < 0
    ? 0
    : 1 + Object.values(value).reduce((deepest: number, item) => Math.max(deepest, depthOf(item, room - 1)), 0);

const json = <Schema extends v.GenericSchema>(schema: Schema) =>
  v.pipe(
    text(MAX_DETAILS_BYTES),
    v.rawCheck(({ dataset, addIssue }) => {
      const parsed = v.pipe(
        v.string(),
        v.parseJson(),
        v.check((value) => depthOf(value, DEEPEST_JSON) <= DEEPEST_JSON, 'expected less nesting'),
        schema,
      );
      const [issue] = (dataset.value !== '' && v.safeParse(parsed, dataset.value).issues) || [];
      if (issue) addIssue({ message: describe(issue) });
    }),
  );

const sourceLine = { file: v.string(), line: whole };
const fingerprint = v.strictObject({ bytes: whole, checksum: whole });
const SESSION = v.strictObject({
  runtime: v.strictObject({ name: v.literal('onnxruntime-web'), version: v.nullable(v.string()) }),
  // `replay` would open it, and a page has no say in which of this machine's files are read.
  path: v.null(),
  model: fingerprint,
  weights: v.nullable(fingerprint),
  options: v.record(v.string(), v.unknown()),
  omitted: v.array(v.string()),
});
const DETAILS = v.looseObject({
  op: v.optional(v.string()),
  reads: v.optional(v.array(v.string())),
  scalars: v.optional(v.record(v.string(), v.unknown())),
  phase: v.optional(v.picklist(['forward', 'backward'])),
  constants: v.optional(v.record(v.string(), v.looseObject({ dtype: v.string(), shape }))),
  results: v.optional(v.array(v.string())),
  source: v.optional(v.strictObject(sourceLine)),
  module: v.optional(v.string()),
  python: v.optional(v.strictObject(sourceLine)),
  session: v.optional(SESSION),
});
const BACKEND = v.strictObject({ runtime: name, name, adapter: v.nullable(name), half: v.optional(v.literal(true)) });
const DISAGREEMENT = v.strictObject({
  step: whole,
  model: v.nullable(v.string()),
  outputs: v.array(v.string()),
  count: whole,
  cause: v.picklist(['optimizer', 'float16', 'random', 'feed', 'unknown']),
  fusion: v.optional(
    v.strictObject({ name: v.string(), op: v.string(), value: v.string(), replaces: v.array(v.string()) }),
  ),
});
const SOURCE = v.strictObject({ ...sourceLine, task: v.optional(whole), tensor: v.optional(whole) });

const site = {
  step: upTo(2 ** 32 - 1),
  model: name,
  taskId: whole,
  task: name,
  label: text(3 * LONGEST_LABEL),
  held: v.optional(whole),
};
const described = { dtype: v.picklist(DTYPE_NAMES), shape };
const sentence = v.pipe(v.string(), v.maxLength(LONGEST_REMARK));

const CALLS: v.GenericSchema<unknown, Call[]> = v.array(
  v.variant('op', [
    v.object({
      op: v.literal('tensor'),
      ...site,
      name: v.pipe(name, v.nonEmpty()),
      ...described,
      role: upTo(ROLES.length - 1),
      flags: bits(FLAG.keepValues | FLAG.marked | FLAG.partial | FLAG.replayed),
    }),
    v.object({
      op: v.literal('begin'),
      ...site,
      details: json(DETAILS),
      traits: v.pipe(
        bits(TASK_TRAIT.nanUse | TASK_TRAIT.replayed | TASK_TRAIT.ownCount),
        v.check((traits) => (traits & TASK_TRAIT.nanUse) < NAN_USES.length, 'expected a known use of NaN'),
      ),
      edges: v.pipe(v.array(whole), v.maxLength(MOST_EDGES)),
    }),
    v.object({ op: v.literal('end'), taskId: whole, error: v.optional(sentence), lacksOutputs: v.boolean() }),
    v.object({
      op: v.literal('remark'),
      kind: v.picklist(['skip', 'filter', 'note']),
      text: sentence,
      count: upTo(2 ** 32),
    }),
    v.variant('kind', [
      v.object({
        op: v.literal('json'),
        kind: v.literal('disagreement'),
        json: v.pipe(json(DISAGREEMENT), v.nonEmpty()),
      }),
      v.object({ op: v.literal('json'), kind: v.literal('source'), json: v.pipe(json(SOURCE), v.nonEmpty()) }),
      v.object({ op: v.literal('json'), kind: v.literal('backend'), json: v.pipe(json(BACKEND), v.nonEmpty()) }),
    ]),
    v.object({ op: v.literal('release'), held: whole }),
    v.object({ op: v.literal('count'), count: v.picklist(['watched', 'wentWrong', 'kept']) }),
    v.object({ op: v.literal('waiting'), tensors: upTo(2 ** 32) }),
    v.object({ op: v.literal('stepEnd'), step: site.step, model: name }),
    v.object({ op: v.picklist(['busy', 'idle']) }),
    v.object({ op: v.literal('flush') }),
    v.object({ op: v.literal('caughtUp') }),
    v.object({ op: v.literal('ping') }),
    v.object({ op: v.literal('expect'), ...described }),
    v.object({ op: v.literal('compare'), ...described, inFloat16: v.boolean() }),
    v.object({
      op: v.literal('close'),
      status: v.picklist(['complete', 'aborted']),
      reason: sentence,
      stop: v.boolean(),
    }),
  ]),
);

function describe(issue: v.BaseIssue<unknown>): string {
  return [v.getDotPath(issue), issue.message.slice(0, 200)].filter(Boolean).join(': ');
}

export const malformed = (cause: string): TensorDumpError => new TensorDumpError('FORMAT', cause);

/** The calls of a message, each tensor with its values. Throws an error that names what is wrong. */
export function decodeMessage(message: Buffer): [call: Call, values?: Uint8Array][] {
  const length = message.length >= 4 ? message.readUInt32LE() : Infinity;
  if (4 + length > message.length) throw malformed('it is shorter than its calls');
  if (length > MOST_CALL_BYTES) throw malformed(`its calls take over ${MOST_CALL_BYTES} bytes`);
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), CALLS), message.toString('utf8', 4, 4 + length), {
    abortEarly: true,
  });
  if (!parsed.success) throw malformed(`call ${describe(parsed.issues[0])}`);

  let at = padded(4 + length);
  const calls = parsed.output.map((call): [Call, Uint8Array?] => {
    if (!('shape' in call)) return [call];
    const bytes = byteLengthOf(call.dtype, call.shape);
    if (bytes > MOST_TENSOR_BYTES) throw malformed(`a tensor takes over ${MOST_TENSOR_BYTES} bytes`);
    const values = message.subarray(at, at + bytes);
    at += padded(bytes);
    return [call, values];
  });
  if (at !== message.length) throw malformed(`it has ${message.length} bytes, and its tensors' shapes make it ${at}`);
  return calls;
}
