// The quick cases of the runtimes in a page. `npm run test:browser` has the others.
import { describe, expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { chain } from '../runtimes/onnx/models.js';
import { recordRun, tensor } from '../runtimes/onnx/recording.js';
import { CHROMIUM } from '../viewer/chromium.js';
import { ortBuild, tfjsOn, useChromium } from './programs.js';

describe.skipIf(!CHROMIUM)('in a page', () => {
  const { record } = useChromium();

  test('onnxruntime-web gives the dump that Node gives, from one request for the model', async () => {
    const page = await record({
      runtime: ortBuild('ort.wasm'),
      files: { '/model.onnx': chain() },
      main: async (ort) => {
        const session = await ort.InferenceSession.create('/model.onnx?v=1.2');
        return [...(await session.run({ x: new ort.Tensor(Float32Array.of(1, 2)) })).y.data];
      },
    });
    expect([page.result, page.said, page.skipped]).toEqual([[-3, -5], [], {}]);
    expect(page.values).toEqual({ x: [[1, 2]], a: [[2, 4]], b: [[3, 5]], y: [[-3, -5]] });
    expect(page.requests.filter((path) => path.endsWith('.onnx'))).toHaveLength(1);
    const node = await recordRun(chain(), { x: tensor([1, 2]) });
    expect(page.tasks.slice(1)).toEqual(node.tasks.slice(1));
    expect(page.tasks[0]).toMatchObject({
      name: node.tasks[0].name,
      source: { file: `${page.origin}/app.js` },
      session: { runtime: { name: 'onnxruntime-web', version: '1.30.0' }, model: node.tasks[0].session.model },
    });
  });

  test('the NaN of WebGL with half-precision textures is named', async () => {
    const { result, path, stderr, origin } = await record({
      runtime: tfjsOn('webgl', { WEBGL_FORCE_F16_TEXTURES: true, WEBGL_CPU_FORWARD: false }),
      main: async (tf) => String(await tf.square(tf.add([2, 299], 1)).data()),
    });
    expect(result).toBe('9,NaN');
    expect(checkDump(path).nanOrigin).toMatchObject({ kind: 'born', task: { op: 'Square' } });
    expect(stderr).toContain("NaN born in Square at step 0, in Square[1]: overflow of the back end's float16 textures");
    expect(stderr).toContain(`at ${origin}/app.js:`);
  });
});
