// Gets a step with all its values: from the user's dump if that has them, and otherwise from a replay.
import { type Reducible, reducibleOf } from '../../analyze/check/reducible.js';
import type { CheckReport } from '../../analyze/check/report.js';
import { checkDump } from '../../analyze/check.js';
import type { Graph } from '../../onnx/graph.js';
import type { Dump } from '../../read/dump.js';
import { openDump } from '../../read/open.js';
import type { Outcome } from '../child.js';
import { findStep } from '../recorded-step.js';
import { type ReplayPlan, replayStep } from '../replay.js';
import { Trace } from './trace.js';

export interface Replayed {
  /** The caller closes it. */
  readonly dump: Dump;
  readonly trace: Trace;
  readonly findings: readonly Reducible[];
  readonly outcome: Outcome<unknown>;
}

/** The most important first. */
export const reduciblesIn = (report: CheckReport): Reducible[] =>
  report.findings.flatMap((finding) => reducibleOf(finding, report) ?? []);

export async function replayForValues(plan: ReplayPlan, graph: Graph): Promise<Replayed> {
  const { collector, ending, outcome } = await replayStep(plan);
  await collector.finalize({ ...ending, unsynced: true });
  const dump = openDump(collector.path);
  return { dump, outcome, trace: new Trace(dump, findStep(dump, {}), graph), findings: reduciblesIn(checkDump(dump)) };
}
