// Polygraphy and qdq_loss_debug, on the same files and feeds.
import { writeFileSync } from 'node:fs';
import type { Call } from './onnx/graph.js';
import type { Answer, DiffAnswer } from './tensordump.js';
import { python, type Settings, type Workspace } from './workspace.js';

interface Side extends Pick<Settings, 'session'> {
  folder: string;
}

async function runScript<Result>(workspace: Workspace, script: string, job: object): Promise<Result> {
  const file = workspace.newPath('job.json');
  writeFileSync(file, JSON.stringify(job));
  return JSON.parse(await python(script, [file]));
}

const ask = (workspace: Workspace, sides: Side[], calls: Call[]) =>
  runScript<Answer>(workspace, 'peer.py', { sides, calls });

/** The nodes that come first in any of its rankings. */
export const rankQdq = (workspace: Workspace, quantized: string, float: string, call: Call) =>
  runScript<string[]>(workspace, 'qdq_peer.py', { quantized, float, call });

export const validate = (workspace: Workspace, folder: string, calls: Call[]) => ask(workspace, [{ folder }], calls);

export async function compare(workspace: Workspace, a: Side, b: Side, calls: Call[]): Promise<DiffAnswer> {
  const answer = await ask(workspace, [a, b], calls);
  return { ...answer, equal: !answer.alarm };
}
