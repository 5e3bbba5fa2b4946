// A server at level `watch`, with concurrent requests of which one in 10,000 goes wrong. It runs for SOAK_MINUTES, or
// else for one, and fails if a request is not counted, a kept one lacks its label, or memory grows.
import { deepStrictEqual, ok } from 'node:assert';
import { join } from 'node:path';
import { checkDump, openDump } from '../../../dist/index.js';
import { bytesBelow } from '../../../test/support/dump.js';
import { median, type Suite } from '../measure.js';
import { isBuilt, pooledEncoder, pretrained } from '../onnx/models.js';
import { serve } from '../onnx/serving.js';

const MINUTES = Number(process.env.SOAK_MINUTES ?? 1);
const SAMPLES = 40;
const KEPT_OF_AN_ORIGIN = 3;
const FLAT_MIB = 32;

/** The first comes early, so that the cost of a first replay lies before the memory that is compared. */
const isBad = (request: number): boolean => request % 10_000 === 100;

function labelsIn(dir: string): string[] {
  const dump = openDump(dir);
  const labels = new Set(Array.from(dump.tensors(), ({ label }) => String(label)));
  dump.close();
  return [...labels];
}

export const suite: Suite = async function* (folder) {
  ok(MINUTES > 0, 'SOAK_MINUTES must be a number above 0');
  if (!isBuilt(pretrained('minilm'))) return;
  const dir = join(folder, 'dump');
  const server = await serve(pooledEncoder(folder), 16, dir);
  const [spoilt, memory]: number[][] = [[], []];
  try {
    for (let sample = 0; sample < SAMPLES; sample++) {
      spoilt.push(...(await server.load((MINUTES * 60_000) / SAMPLES, isBad)));
      memory.push(await server.memory());
    }
  } finally {
    await server.stop();
  }

  const { watched, wentWrong, nanOrigin } = checkDump(dir);
  deepStrictEqual(spoilt, [...Array(server.sent).keys()].filter(isBad), 'the bad requests are those that were sent');
  deepStrictEqual({ watched, wentWrong }, { watched: server.sent, wentWrong: spoilt.length });
  const labels = spoilt.slice(0, KEPT_OF_AN_ORIGIN).map((request) => `request ${request}`);
  deepStrictEqual([labelsIn(dir), nanOrigin?.label], [labels, labels[0]]);

  const [early, late] = [1, 3].map((quarter) =>
    median(memory.slice((quarter * SAMPLES) / 4, ((quarter + 1) * SAMPLES) / 4)),
  );
  const remark = `${server.sent} requests in ${MINUTES} min, ${spoilt.length} bad, ${labels.length} kept with their labels`;
  yield {
    work: 'memory in the last quarter',
    unit: 'MiB',
    ours: late,
    limit: { name: 'the second quarter', cost: early },
    remark,
  };
  yield { work: 'size of the dump', unit: 'MiB', ours: bytesBelow(dir) / 2 ** 20 };
  ok(late - early < FLAT_MIB, `memory grew: ${memory.map(Math.round).join(' ')} MiB`);
};
