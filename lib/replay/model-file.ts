// Finds the model of a recorded step, and tells whether it is still the one that was recorded.
import { statSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import { messageOf, TensorDumpError } from '../errors.js';
import { type Model, parseModel } from '../onnx/graph.js';
import { allowedOptions } from '../onnx/session-options.js';
import type { ExternalData } from '../onnx/weight.js';
import type { Fingerprint, SessionIdentity } from '../replayed.js';
import { fingerprintsAt, weightFilesOf } from '../runtimes/onnx/identity.js';
import { ModelSource, type SessionOptions } from '../runtimes/onnx/source.js';
import { WeightFiles } from '../runtimes/onnx/weight-files.js';

/** Its large weights stay in their files until they are asked for. */
export interface SourceModel extends Model {
  readonly external: ExternalData;
}

export interface FoundModel {
  readonly path: string;
  /** Undefined for a model in .ort format. */
  readonly parsed: SourceModel | undefined;
  /** The files of its external data, from its folder. */
  readonly weightFiles: readonly string[];
  /** How it compares with the recorded model. Only a model that the user named can be other than `same`. */
  readonly match: 'same' | 'other' | 'unknown';
}

const isFile = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;

const isSame = (a?: Fingerprint | null, b?: Fingerprint | null): boolean =>
  a?.bytes === b?.bytes && a?.checksum === b?.checksum;

/** The file stays open for as long as the result is held. */
function readModel(path: string): SourceModel | undefined {
  const source = new ModelSource([path]);
  try {
    if (source.file.isOrtFormat) return undefined;
    const weights = new WeightFiles(source);
    const model = parseModel(weights.withoutLargeWeights(source.file), weights.read);
    if (model.graph.outputs.length === 0) throw new Error('it has no graph with outputs');
    return { ...model, external: weights.read };
  } catch (cause) {
    throw new TensorDumpError('FORMAT', `${path} is not an ONNX model: ${messageOf(cause)}`, { cause });
  }
}

/**
 * Refuses any outside its folder, as ONNX Runtime does.
 * Else someone else's model could have any of the user's files read into a dump.
 */
function ownWeightFiles(path: string): string[] {
  const locations = weightFilesOf(path);
  const outside = locations.find((location) => isAbsolute(location) || location.split(/[/\\]/).includes('..'));
  if (outside === undefined) return locations;
  throw new TensorDumpError('FORMAT', `${path} keeps weights in ${outside}, which has to be a file in its folder.`);
}

/** What differs from the recorded model, if anything. */
function changeIn(path: string, weightFiles: readonly string[], session: SessionIdentity): string | undefined {
  if (statSync(path).size !== session.model?.bytes) return 'has changed';
  const { model, weights } = fingerprintsAt(path, weightFiles);
  if (!isSame(model, session.model)) return 'has changed';
  if (isSame(weights, session.weights)) return undefined;
  return weights ? 'has external data that has changed' : 'has lost its external data';
}

function recordedPath(session: SessionIdentity | undefined): string {
  const refusal = (problem: string) => new TensorDumpError('NOT_FOUND', `${problem}. Give its file with --model.`);
  if (!session) throw refusal('the dump does not say which model this step ran');
  const { path } = session;
  if (typeof path !== 'string') throw refusal('the program loaded this model from bytes');
  if (path.includes('\0') || !isFile(path)) throw refusal(`the model is no longer at ${path}`);
  return path;
}

/** The file that `--model` gave, or else the recorded one. */
export function findModel(session: SessionIdentity | undefined, given?: string): FoundModel {
  const isGiven = given !== undefined;
  if (isGiven && !isFile(given)) throw new TensorDumpError('NOT_FOUND', `--model: there is no file at ${given}`);
  const path = isGiven ? resolve(given) : recordedPath(session);
  const parsed = readModel(path);
  const weightFiles = ownWeightFiles(path);
  const change = session && changeIn(path, weightFiles, session);
  if (isGiven || !change) return { path, parsed, weightFiles, match: !session ? 'unknown' : change ? 'other' : 'same' };
  const advice = 'Give the recorded model with --model, or give this one to use it as it is now';
  throw new TensorDumpError('DAMAGED', `${path} ${change} since it was recorded. ${advice}.`);
}

/** The recorded options, as far as they are safe to apply. `provider` replaces the recorded ones. */
export function sessionOptionsOf(session: SessionIdentity | undefined, provider?: string): SessionOptions {
  return { ...allowedOptions(session?.options), ...(provider !== undefined && { executionProviders: [provider] }) };
}
