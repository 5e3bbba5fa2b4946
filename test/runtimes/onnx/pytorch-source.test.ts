// The names, metadata and doc strings are as torch 2.13 writes them.
import { expect, test } from 'vitest';
import { checkDump } from '../../../lib/index.js';
import { cli } from '../../support/process.js';
import { graph, model, op } from './models.js';
import { recordRun, tensor } from './recording.js';

const TORCH = '/venv/lib/python3.12/site-packages/torch';

const dynamo = (scopes, stack = '') => ({
  metadataProps: [
    { key: 'pkg.torch.onnx.name_scopes', value: scopes },
    { key: 'pkg.torch.onnx.stack_trace', value: stack },
  ],
});

const DYNAMO_STACK = `File "/app/net.py", line 27, in forward
    return self.block(x)
  File "/app/block.py", line 395, in forward
    return self.fc(x)
           ^^^^^^^^^^
  File "${TORCH}/nn/modules/linear.py", line 134, in forward
    return F.linear(input, self.weight, self.bias)`;

const TORCHSCRIPT_STACK = `${TORCH}/nn/modules/linear.py(134): forward
${TORCH}/nn/modules/module.py(1768): _slow_forward
C:\\My (old) models\\block.py(13): forward
/app/net.py(16): forward
`;

async function taskOf(fields) {
  const source = model(graph('x', [{ ...op('Log', 'x', 'y'), ...fields }], 'y'));
  const { tasks, notes } = await recordRun(source, { x: tensor([1]) });
  expect(notes).toEqual([]);
  return tasks[1];
}

test.each([
  [dynamo("['', 'layers.0', 'layers.0.fc', 'linear_6']"), 'layers.0.fc'],
  [dynamo("['', 'add']"), undefined],
  [{ name: '/model/layers.0/mlp/down_proj/MatMul' }, 'model.layers.0.mlp.down_proj'],
  [{ name: '/layer1/layer1.0/downsample/downsample.0/Conv' }, 'layer1.0.downsample.0'],
  [{ name: '/h.1/ln_1/Div' }, 'h.1.ln_1'],
  [{ name: '/attention/attention/Add' }, 'attention.attention'],
  [{ name: '/Add' }, undefined],
  [{ name: 'StatefulPartitionedCall/model/dense/MatMul' }, undefined],
  [dynamo(`['', '${'long'.repeat(5000)}', 'add']`), undefined],
])('a node has the module that its exporter left (%#)', async (fields, module) => {
  expect((await taskOf(fields)).module).toBe(module);
});

test.each([
  [dynamo("['', 'add']", DYNAMO_STACK), { file: '/app/block.py', line: 395 }],
  [{ docString: TORCHSCRIPT_STACK }, { file: 'C:\\My (old) models\\block.py', line: 13 }],
  [{ docString: TORCHSCRIPT_STACK.split('\n')[0] }, { file: `${TORCH}/nn/modules/linear.py`, line: 134 }],
  [{ docString: 'Takes the logarithm, see equation (3): it is safe.' }, undefined],
])("its Python line is the innermost that is not torch's own (%#)", async (fields, python) => {
  expect((await taskOf(fields)).python).toEqual(python);
});

test('check says where the NaN and the Inf behind it were written, and which line ran the model', async () => {
  const nodes = [
    { ...op('Exp', 'x', 'large'), name: '/block/scale/Exp' },
    { ...op('Sub', 'large large', 'y'), ...dynamo("['', 'block.fc', 'sub']", DYNAMO_STACK) },
  ];
  const { path } = await recordRun(model(graph('x', nodes, 'y')), { x: tensor([100]) });
  expect(checkDump(path).nanOrigin).toMatchObject({
    task: { module: 'block.fc', python: { file: '/app/block.py', line: 395 } },
    fromInf: { task: { module: 'block.scale', python: null } },
  });
  const { stdout } = await cli(['check', path]);
  expect(stdout).toMatch(/\n +in the module block\.fc, from \/app\/block\.py:395, run at \S*recording\.ts:\d+\n/);
  expect(stdout).toMatch(/\n +in the module block\.scale\n/);
});
