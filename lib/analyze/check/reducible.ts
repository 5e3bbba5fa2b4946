// Which findings of `check` the command `reduce` can show in a smaller model, and where it has to look.
import { ONNX_RUN } from '../../native/nan-use.js';
import { mayBeOptimizer, reduceCommand } from '../reduce-command.js';
import type { Scanned } from './explain.js';
import type { CheckFacts, CheckFinding, Origin, TaskReport } from './report.js';
import type { StreamScan } from './scan.js';

type StepId = Pick<TaskReport, 'model' | 'rank' | 'process'> & { step: number | null };

export interface Reducible {
  /** `unfinished` is a crash or a hang. */
  readonly kind: 'nan' | 'inf' | 'error' | 'unfinished' | 'optimizer';
  readonly place: StepId;
  /** The node at fault, if the dump names one, and the others that take part. */
  readonly node?: string;
  readonly others?: readonly string[];
  /** The tensor that holds the NaN or the Inf. */
  readonly value?: string;
  readonly error?: string;
}

const stepIdOf = ({ step, model, rank, process }: StepId): StepId => ({ step, model, rank, process });

const isSameStep = (a: StepId, b: StepId): boolean => JSON.stringify(stepIdOf(a)) === JSON.stringify(stepIdOf(b));

function ofOrigin(fault: 'nan' | 'inf', { task, tensor, kind }: Origin): Reducible | undefined {
  if (kind === 'fed') return undefined;
  // A weight is recorded in its model's step, outside any task.
  if (task ? !task.replayed && task.op !== ONNX_RUN : tensor.model === null) return undefined;
  const node = kind === 'born' && task?.replayed ? task.name : undefined;
  return { kind: fault, place: stepIdOf(tensor), node, value: tensor.name };
}

function ofFailure({ failed }: CheckFacts): Reducible | undefined {
  const [first] = failed.first;
  if (!first) return undefined;
  const run = failed.first.find((task) => task.op === ONNX_RUN && isSameStep(task, first));
  // The runtime also refuses feeds that do not fit the model. Then no node has run.
  if (!first.replayed && !run?.error.includes('Status Message: ')) return undefined;
  return { kind: 'error', place: stepIdOf(first), node: first.replayed ? first.name : undefined, error: first.error };
}

function ofEnding({ unfinished }: CheckFacts): Reducible | undefined {
  const task = unfinished.at(-1) as TaskReport | undefined;
  if (!task?.replayed && task?.op !== ONNX_RUN) return undefined;
  return { kind: 'unfinished', place: stepIdOf(task), node: task.replayed ? task.name : undefined };
}

export function reducibleOf({ topic, item = 0 }: CheckFinding, facts: CheckFacts): Reducible | undefined {
  if (topic === 'nan' && facts.nanOrigin) return ofOrigin(topic, facts.nanOrigin);
  // An Inf in a mask or in a weight was put there on purpose.
  const inf = topic === 'inf' ? facts.infs.first[item] : undefined;
  if (inf?.task && !inf.mask) return ofOrigin('inf', inf);
  if (topic === 'failed') return ofFailure(facts);
  if (topic === 'ending') return ofEnding(facts);
  const found = topic === 'disagreement' && facts.disagreements[item];
  if (!found || !mayBeOptimizer(found)) return undefined;
  return { kind: 'optimizer', place: stepIdOf(found), node: found.fusion?.name, others: found.fusion?.replaces };
}

/** Gives the `command` to the finding that `reduce` takes, which is the first that it can. */
export function withReduceCommand(findings: CheckFinding[], facts: CheckFacts, scanned: Scanned): CheckFinding[] {
  const index = findings.findIndex((each) => reducibleOf(each, facts));
  if (index < 0) return findings;
  const { kind, place } = reducibleOf(findings[index], facts) as Reducible;
  const isOfPlace = ({ stream }: StreamScan) =>
    stream?.pid === place.process?.pid && stream?.thread === place.process?.thread;
  const stream = scanned.scan.streams.find(isOfPlace)?.stream;
  if (!stream || stream.level === 'stats') return findings;
  if (kind === 'nan' && !facts.nanOrigin?.task && !facts.nanOrigin?.weightOf) return findings;
  const command = reduceCommand(facts.path, { label: facts.label ?? undefined });
  return findings.with(index, { ...findings[index], command });
}
