// The command under test, used as a user would.
import { join } from 'node:path';
import type { CheckReport, DiffReport } from '../../lib/index.js';
import type { Question } from './symptoms.js';
import { type Ending, execute, outputOf } from './workspace.js';

export const CLI = join(__dirname, '..', '..', 'dist', 'cli', 'main.js');

function recording(dump: string, program: string[], options: string[] = []): string[] {
  return [CLI, 'run', '--dump-tensor', '--dir', dump, ...options, '--', process.execPath, ...program];
}

export const record = (dump: string, program: string[], ...options: string[]): Promise<Ending> =>
  execute(process.execPath, recording(dump, program, options));

/** For a program that has no reason to fail. */
export async function recordWhole(dump: string, program: string[]): Promise<void> {
  await outputOf(process.execPath, recording(dump, program));
}

export async function ask<Report>(...args: string[]): Promise<{ failed: boolean; report: Report }> {
  const { status, stdout, stderr } = await execute(process.execPath, [CLI, ...args, '--json']);
  if (status !== 0 && status !== 1) throw new Error(`tensordump ${args.join(' ')} ended with ${status}:\n${stderr}`);
  return { failed: status === 1, report: JSON.parse(stdout) };
}

/** What a tool says of a run, or of two. */
export interface Answer {
  /** Whether it reports something wrong. */
  alarm: boolean;
  /** The nodes or weights that it blames. To be right, it must blame the culprit and nothing else. */
  blamed: string[];
  /** Whatever else helps to understand a miss. */
  detail: string;
}

/** Its `alarm` is for a pair that differs. Two runs can be unequal without one. */
export interface DiffAnswer extends Answer {
  equal: boolean;
}

type Origin = NonNullable<CheckReport['infOrigin']>;

/** A weight has no task of its own. */
const nameOf = ({ kind, task, tensor }: Origin): string => (kind === 'born' && task ? task.name : tensor.name);

export const check = (dump: string) => ask<CheckReport>('check', dump);

export const findingsOf = ({ findings }: CheckReport | DiffReport): string =>
  findings.map(({ text }) => text).join('; ');

/** `culprit` tells the planted overflow from those that a float16 model has anyway. */
export async function askCheck(dump: string, question: Question, culprit: string): Promise<Answer> {
  const { failed, report } = await check(dump);
  const detail = findingsOf(report);
  if (question === 'overflow') {
    const overflows = report.infs.first.filter(({ mask }) => !mask).map(nameOf);
    // An Inf does not change the exit status.
    return { alarm: overflows.length > 0, blamed: overflows.includes(culprit) ? [culprit] : overflows, detail };
  }
  const origin = question === 'nan' ? report.nanOrigin : report.nanOrigin?.fromInf;
  return { alarm: failed && report.nanOrigin !== null, blamed: origin ? [nameOf(origin)] : [], detail };
}

export const diffReport = async (a: string, b: string) => (await ask<DiffReport>('diff', a, b)).report;

export async function diff(a: string, b: string): Promise<DiffAnswer> {
  const { failed, report } = await ask<DiffReport>('diff', a, b);
  const { different, firstDivergence, errorJump } = report;
  const fusions = [...report.a.disagreements, ...report.b.disagreements].map(({ fusion }) => fusion?.name);
  // An output as the program got it belongs to the task of the whole run, which is named after the model.
  const blamed = [firstDivergence?.task, errorJump?.task, ...fusions].filter(
    (task): task is string => typeof task === 'string' && task !== firstDivergence?.a.model,
  );
  return {
    equal: !failed,
    alarm: failed && different > 0,
    blamed: [...new Set(blamed)],
    detail: findingsOf(report),
  };
}
