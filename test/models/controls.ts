// The healthy model: it runs as it does unrecorded, `check` passes it, and `diff` passes its correct twins.
import type { Baseline } from './baseline.js';
import { relativeError } from './onnx/numbers.js';
import type { Context, Mistake, Outcome } from './outcome.js';
import * as peer from './peer.js';
import { leastError } from './symptoms.js';
import { check, diff, findingsOf, recordWhole } from './tensordump.js';
import { quantizesActivations, runsUnoptimized, variantName } from './variants.js';
import { fixture, readResults, type Settings } from './workspace.js';

type ControlCase = Pick<Outcome, 'id' | 'kind' | 'group' | 'subject'>;

export const CONTROLS = [
  'healthy',
  'healthy-padded',
  'twin-again',
  'twin-threads',
  'twin-unoptimized',
  'twin-wasm',
] as const;
type Control = (typeof CONTROLS)[number];

const alarmIf = (alarm: boolean): Mistake[] => (alarm ? ['false alarm'] : []);

function caseOf({ workspace, padded }: Baseline, kind: Control, group: Outcome['group']): ControlCase {
  return { id: `${variantName(workspace.variant)}/${kind}`, kind, group, subject: padded ? 'padded' : 'one input' };
}

async function healthyRun(baseline: Baseline, context: Context): Promise<void> {
  const control = caseOf(baseline, baseline.padded ? 'healthy-padded' : 'healthy', 'healthy run');
  if (!context.wanted(control.id)) return;
  const { hash, calls } = await baseline.plain();
  const { dump, status, stdout } = await baseline.recorded();
  const { failed, report } = await check(dump);
  const mistakes: Mistake[] = status === 0 && stdout === hash ? [] : ['program disturbed'];
  const detail = `run ended with ${status}; ${findingsOf(report)}`;
  if (await baseline.failsInFloat16()) {
    if (!failed || report.nanOrigin?.onlyIn !== 'float16') mistakes.push('not noticed');
    context.report({ ...control, group: 'float16 NaN', tool: 'tensordump', mistakes, detail });
    return;
  }
  // A disagreement leaves the exit status at 0, but sends the reader after a fault that is not there.
  const causes = report.disagreements.map(({ cause }) => cause);
  const isTrue =
    causes.length === 0 || (causes.every((cause) => cause === 'float16') && (await baseline.changesInFloat16()));
  mistakes.push(...alarmIf(failed || !isTrue || report.suspects.length > 0));
  context.report({ ...control, tool: 'tensordump', mistakes, detail });
  if (!context.peer) return;
  const answer = await peer.validate(baseline.workspace, baseline.workspace.healthy, calls);
  context.report({ ...control, tool: 'Polygraphy', mistakes: alarmIf(answer.alarm), detail: answer.detail });
}

async function reportTwins(control: ControlCase, a: string, b: string, context: Context): Promise<void> {
  const { equal, blamed, detail } = await diff(a, b);
  const alarm = control.group === 'twins apart' ? blamed.length > 0 : !equal;
  context.report({ ...control, tool: 'tensordump', mistakes: alarmIf(alarm), detail });
}

/**
 * Where activations are quantized, one rounding can flip a step of the quantization, and two correct runs then give
 * results that are as far apart as a fault's. "They differ" is true of those, but no node is at fault.
 */
async function areApart(baseline: Baseline, resultsFile: string): Promise<boolean> {
  if (!quantizesActivations(baseline.workspace.variant)) return false;
  const { results } = await baseline.plain();
  return readResults(resultsFile).some((values, i) => relativeError(values, results[i]) >= leastError(false));
}

async function twin(baseline: Baseline, kind: Control, session: Settings['session'], context: Context): Promise<void> {
  const control = caseOf(baseline, kind, 'twins');
  if (!context.wanted(control.id)) return;
  const { workspace, padded } = baseline;
  const [dump, resultsFile] = [workspace.newPath(kind), workspace.newPath('results')];
  await recordWhole(dump, workspace.program(workspace.healthy, { padded, session, resultsFile }));
  if (await areApart(baseline, resultsFile)) control.group = 'twins apart';
  await reportTwins(control, await baseline.reference(), dump, context);
  if (!context.keep) workspace.remove(dump);
  if (!context.peer || control.group !== 'twins') return;
  const folder = workspace.healthy;
  const answer = await peer.compare(workspace, { folder }, { folder, session }, (await baseline.plain()).calls);
  context.report({ ...control, tool: 'Polygraphy', mistakes: alarmIf(answer.alarm), detail: answer.detail });
}

async function wasmTwin(baseline: Baseline, context: Context): Promise<void> {
  const { workspace } = baseline;
  const control = caseOf(baseline, 'twin-wasm', 'twins');
  if (!workspace.variant.model.wasm?.includes(workspace.variant.dtype) || !context.wanted(control.id)) return;
  const { callsFile } = await baseline.plain();
  const dumps: string[] = [];
  for (const runtime of ['onnxruntime-web', 'onnxruntime-node']) {
    dumps.push(workspace.newPath(runtime));
    await recordWhole(dumps[dumps.length - 1], [fixture('direct.cjs'), runtime, workspace.healthy, callsFile]);
  }
  await reportTwins(control, dumps[0], dumps[1], context);
  if (!context.keep) for (const dump of dumps) workspace.remove(dump);
}

/** `chosen` is one of the baselines, and `other` the other. */
export async function runControls(chosen: Baseline, other: Baseline, context: Context): Promise<void> {
  await healthyRun(chosen, context);
  await healthyRun(other, context);
  await twin(other, 'twin-again', {}, context);
  await twin(other, 'twin-threads', { intraOpNumThreads: 2 }, context);
  const least = runsUnoptimized(chosen.workspace.variant) ? 'disabled' : 'basic';
  await twin(chosen, 'twin-unoptimized', { graphOptimizationLevel: least }, context);
  await wasmTwin(chosen, context);
}
