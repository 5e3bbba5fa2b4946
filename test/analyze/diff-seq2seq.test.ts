// An encoder and a decoder that were exported apart, as T5 is. Both have an input named input_ids.
import { describe, expect, test } from 'vitest';
import { diffDumps } from '../../lib/index.js';
import { noise } from '../runtimes/onnx/faults.js';
import { graph, int64s, model, op, T, value, weight } from '../runtimes/onnx/models.js';
import { ort, record, tensor } from '../runtimes/onnx/recording.js';
import { fileOf } from './runs.js';

const matrix = (name, rows, seed) => weight(name, noise(rows * 8, seed), [rows, 8]);
const int64 = (row) => new ort.Tensor('int64', BigInt64Array.from(row, BigInt), [1, row.length]);
const inModule = (module, ...rest) => ({ ...op(...rest), name: `/${module.replaceAll('.', '/')}/${rest[0]}` });

const ENCODER = model(
  graph(
    [value('input_ids', 'int64')],
    [
      inModule('encoder', 'Shape', 'input_ids', 'rows', { end: 1 }),
      inModule('encoder.embed', 'Gather', 'words input_ids', 'embedded'),
      inModule('encoder.act', 'Tanh', 'embedded', 'hidden'),
    ],
    'hidden',
    [matrix('words', 16, 1)],
  ),
);
const DECODER = model(
  graph(
    [value('input_ids', 'int64'), 'encoder_hidden_states', value('encoder_attention_mask', 'int64')],
    [
      inModule('decoder.embed', 'Gather', 'words input_ids', 'query'),
      inModule('decoder.k', 'MatMul', 'encoder_hidden_states w', 'keys'),
      inModule('decoder', 'Cast', 'encoder_attention_mask', 'mask', { to: T.float32 }),
      inModule('decoder', 'Unsqueeze', 'mask middle', 'weights'),
      inModule('decoder', 'MatMul', 'weights keys', 'context'),
      inModule('decoder', 'Add', 'query context', 'logits'),
    ],
    'logits',
    [matrix('words', 16, 2), matrix('w', 8, 3), int64s('middle', [1])],
  ),
);

const TEXT = [5, 9, 7, 3];

const translate = ({ text = TEXT, start = 0, scale = 1, mask = text.map(Math.sign) } = {}) =>
  record(async () => {
    const open = (source) => ort.InferenceSession.create(source, { logSeverityLevel: 4, intraOpNumThreads: 1 });
    const [encoder, decoder] = [await open(ENCODER), await open(DECODER)];
    const { hidden } = await encoder.run({ input_ids: int64(text) });
    const scaled = hidden.data.map((it) => it * scale);
    await decoder.run({
      input_ids: int64([start]),
      encoder_hidden_states: tensor(scaled, hidden.dims),
      encoder_attention_mask: int64(mask),
    });
    await Promise.all([encoder.release(), decoder.release()]);
  });

describe('a padded text beside the plain one', () => {
  const aligned = async (options) =>
    diffDumps((await translate(options)).path, (await translate()).path, { align: true });

  test.each([[[...TEXT, 0, 0, 0]], [[0, 0, 0, ...TEXT]]])("takes the encoder's mask for no cache: %j", async (text) => {
    const report = await aligned({ text });
    expect(report.ok).toBe(true);
    expect(report.pairs.map(({ name }) => name)).toEqual(expect.arrayContaining(['keys', 'logits']));
  });

  test('differs if the mask does not hide the padding', async () => {
    const report = await aligned({ text: [...TEXT, 0, 0, 0], mask: Array(7).fill(1) });
    expect(report).toMatchObject({ ok: false, firstDivergence: { name: 'context' } });
  });
});

describe('hooks on the whole model', () => {
  async function reference(without = '') {
    const { tensors } = await translate();
    const first = (name) => tensors.find((it) => it.name === name);
    const start = tensors.findLast(({ name }) => name === 'input_ids');
    const saved = {
      'input:input_ids': first('input_ids'),
      'input:decoder_input_ids': start,
      'encoder:input:input_ids': first('input_ids'),
      'encoder.embed': first('embedded'),
      'encoder.act': first('hidden'),
      encoder: first('hidden'),
      'decoder:input:input_ids': start,
      'decoder:input:encoder_hidden_states': first('hidden'),
      'decoder:input:encoder_attention_mask': first('encoder_attention_mask'),
      'decoder.embed': first('query'),
      'decoder.k': first('keys'),
      'output:logits': first('logits'),
    };
    return fileOf(Object.fromEntries(Object.entries(saved).filter(([name]) => name !== without)));
  }

  test('agree with a healthy run, and with its decoder alone', async () => {
    const [{ path, tensors }, file] = [await translate(), await reference()];
    expect(diffDumps(path, file).ok).toBe(true);
    expect(diffDumps(path, file, { model: tensors.at(-1).model })).toMatchObject({ ok: true, different: 0 });
  });

  test.each([
    ['input_ids', { start: 1 }],
    ['encoder_hidden_states', { scale: 0.1 }],
  ])("name the decoder's wrong %s, and blame no node", async (name, fault) => {
    expect(diffDumps((await translate(fault)).path, await reference())).toMatchObject({
      firstDivergence: { name, b: { name: `decoder:input:${name}` } },
      errorJump: null,
      errorRegion: null,
      errorSources: [],
    });
  });

  test('blame no node for an input that they lack, though it equals a size in the encoder', async () => {
    const report = diffDumps((await translate({ start: 1 })).path, await reference('decoder:input:input_ids'));
    expect(report).toMatchObject({ ok: false, errorJump: null, errorRegion: null });
  });

  test('list the models if the option names none of them', async () => {
    const { notes } = diffDumps((await translate()).path, await reference(), { model: 'decoder' });
    expect(notes.join()).toMatch(/A has no model decoder, only model@\w+, model@\w+\./);
  });
});
