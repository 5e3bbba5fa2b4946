// The list of nodes to keep in float32, beside the search of onnxconverter-common. Both run on one thread.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { DECODER, ENCODER, HALF_PRECISION, prepare, replayInFloat16 } from '../../../test/models/keep-lists.js';
import { buildPackage, PYTHON, PYTHON_ENV } from '../../models/build.js';
import { race, type Suite } from '../measure.js';

/** The search converts and loads the whole model for each attempt. Past this, its time is given as a lower bound. */
const PEER_LIMIT_MS = 300_000;

export const suite: Suite = async function* (scratch) {
  const env = { ...PYTHON_ENV, PYTHONPATH: buildPackage('onnxconverter-common==1.16.0') };
  for (const each of [ENCODER, DECODER]) {
    const folder = join(scratch, each.model);
    const { dump, inputs, file } = await prepare(each, folder, 1);
    let kept: number | undefined;
    const replay = async () => {
      kept = (await replayInFloat16(dump, file, join(folder, 'replay'))).float16.keep?.length;
    };
    const { ours } = await race({ ours: replay }, 3);

    const start = performance.now();
    const options = { env, encoding: 'utf8', timeout: PEER_LIMIT_MS, maxBuffer: 2 ** 28 } as const;
    const { status, stdout, stderr, error } = spawnSync(PYTHON, [HALF_PRECISION, 'peer', file, inputs], options);
    const cost = (performance.now() - start) / 1000;
    const wasStopped = (error as NodeJS.ErrnoException | undefined)?.code === 'ETIMEDOUT';
    if (status !== 0 && !wasStopped) throw new Error(`auto_mixed_precision failed: ${stderr.slice(-2000)}`);
    yield {
      work: `\`replay --precision float16\` and \`check\`, ${each.model}`,
      remark: `keeps ${kept} nodes; the peer ${wasStopped ? 'was stopped before it had a list' : `keeps ${JSON.parse(stdout).length}`}`,
      unit: 's',
      ours: ours / 1000,
      peer: { name: 'auto_mixed_precision', cost },
      target: { ahead: 10 },
    };
  }
};
