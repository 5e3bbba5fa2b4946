// The pairs of correct runs that the default tolerance is calibrated on.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { DiffOptions } from '../../dist/index.js';
import { buildModel, buildPython, PYTHON } from '../models/build.js';
import { CLI, ROOT } from '../paths.js';

/** One way to run a model. `command` writes it to the path that it is given. */
export interface Run {
  name: string;
  command(path: string, pathOf: (run: Run) => string): string[];
}

export interface Pairing {
  kind: string;
  model: string;
  a: Run;
  b: Run;
  options?: DiffOptions;
}

const PRETRAINED = [
  { model: 'minilm', hub: 'sentence-transformers/all-MiniLM-L6-v2', file: 'model', output: 'last_hidden_state' },
  { model: 'distilgpt2', hub: 'distilbert/distilgpt2', file: 'model', output: 'logits' },
  { model: 'resnet-50', hub: 'microsoft/resnet-50', file: 'model', output: 'logits' },
  { model: 'smollm2', hub: 'HuggingFaceTB/SmolLM2-135M-Instruct' },
  { model: 'whisper-tiny', hub: 'openai/whisper-tiny', file: 'encoder_model', output: 'last_hidden_state' },
  { model: 'dinov2-small', hub: 'facebook/dinov2-small' },
  { model: 't5-small', hub: 'google-t5/t5-small' },
];

const OCR = {
  'ocr-classifier': ['ch_ppocr_mobile_v2.0_cls_infer.onnx', '48', '192'],
  'ocr-recognizer': ['ch_PP-OCRv4_rec_infer.onnx', '48', '160'],
  'ocr-detector': ['ch_PP-OCRv4_det_infer.onnx', '96', '96'],
};

const TFJS = ['blazeface', 'facemesh', 'iris', 'emotion', 'antispoof', 'faceres', 'selfie', 'meet', 'training'];

function recorded(path: string, flags: string[], program: string, ...args: string[]): string[] {
  return [process.execPath, CLI, 'run', '--dir', path, ...flags, '--', process.execPath, program, ...args];
}

function madeIfMissing(path: string, make: () => void): string {
  if (!existsSync(path)) make();
  return path;
}

function* pretrained({ model, hub, file, output }: (typeof PRETRAINED)[number]): Generator<Pairing> {
  const torch = (dtype: string, plain = false): Run => ({
    name: `${model}-${dtype}${plain ? '-plain' : ''}.safetensors`,
    command: (path) => [
      ...(plain ? ['env', 'ATEN_CPU_CAPABILITY=default'] : []),
      ...[madeIfMissing(PYTHON, buildPython), join(__dirname, 'peer.py'), hub, dtype, path],
    ],
  });
  const full = torch('float32');
  yield { kind: 'PyTorch, plain kernels against fast', model, a: torch('float32', true), b: full };
  for (const precision of ['float16', 'bfloat16'] as const) {
    const [a, options] = [torch(precision), { precision }];
    yield { kind: `PyTorch, ${precision} against float32`, model, a, b: full, options };
    yield {
      kind: `PyTorch in ${precision}, plain kernels against fast`,
      model,
      a: torch(precision, true),
      b: a,
      options,
    };
  }
  if (!file) return;

  const onnx = (runtime: string, suffix = '', ...flags: string[]): Run => ({
    name: [model, runtime, suffix, ...flags].join(''),
    command(path, pathOf) {
      const graph = madeIfMissing(join(ROOT, '.tools/models', model, `onnx/${file}${suffix}.onnx`), () =>
        buildModel(model),
      );
      return recorded(path, flags, join(__dirname, 'onnx.cjs'), runtime, graph, pathOf(full));
    },
  });
  const b = onnx('onnxruntime-node');
  yield { kind: 'ONNX Runtime, optimized against not', model, a: onnx('onnxruntime-node', '', '--as-optimized'), b };
  yield { kind: 'ONNX Runtime, wasm against native', model, a: onnx('onnxruntime-web'), b };
  yield { kind: 'ONNX Runtime against PyTorch', model, a: b, b: full, options: { names: { [output]: 'output' } } };
  const half = onnx('onnxruntime-node', '_fp16');
  yield { kind: 'ONNX Runtime, float16 against float32', model, a: half, b, options: { precision: 'float16' } };
}

function* ocr(model: string, args: string[]): Generator<Pairing> {
  const run = (dtype: string, ...flags: string[]): Run => ({
    name: [model, dtype, ...flags].join(''),
    command: (path) => recorded(path, flags, join(ROOT, 'test/analyze/fixtures/back-ends.cjs'), 'onnx', dtype, ...args),
  });
  const b = run('float32');
  yield { kind: 'ONNX Runtime, optimized against not', model, a: run('float32', '--as-optimized'), b };
  // The detector has a layer that overflows float16.
  if (model !== 'ocr-detector') yield { kind: 'ONNX Runtime, float16 against float32', model, a: run('float16'), b };
}

function tfjs(model: string): Pairing {
  const [a, b] = ['wasm', 'cpu'].map((backend) => ({
    name: `${model}-${backend}`,
    command: (path: string) => recorded(path, [], join(__dirname, 'tfjs.cjs'), backend, model),
  }));
  return { kind: 'TensorFlow.js, wasm against cpu', model, a, b };
}

/** Those of one model are neighbours. */
export const PAIRINGS: Pairing[] = [
  ...PRETRAINED.flatMap((model) => [...pretrained(model)]),
  ...Object.entries(OCR).flatMap(([model, args]) => [...ocr(model, args)]),
  ...TFJS.map(tfjs),
];
