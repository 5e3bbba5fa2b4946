export const DTYPES = ['fp32', 'fp16', 'q8', 'q4'] as const;

export interface Model {
  /** As scripts/models/builder names it. */
  name: string;
  /** A function of fixtures/tasks.mjs. */
  task: 'embed' | 'write' | 'transcribe' | 'classify';
  /** The precisions that are also run on the wasm back end. */
  wasm?: Variant['dtype'][];
  /** Compared with its PyTorch form, which scripts/models/hooks.py loads. */
  hooked?: boolean;
  /** Built and run only on request. */
  large?: boolean;
}

export const MODELS: Model[] = [
  { name: 'distilgpt2', task: 'write', hooked: true },
  { name: 'whisper-tiny', task: 'transcribe', wasm: ['fp32'] },
  { name: 'resnet-50', task: 'classify', wasm: ['fp32'], hooked: true },
  { name: 'minilm', task: 'embed', wasm: ['fp32', 'q4'], hooked: true },
  { name: 'minilm-dynamo', task: 'embed', hooked: true },
  { name: 'minilm-sdpa', task: 'embed', wasm: ['fp32'] },
  { name: 'smollm2', task: 'write', hooked: true, large: true },
];

export interface Variant {
  model: Model;
  dtype: (typeof DTYPES)[number];
}

/** With optimization disabled, ONNX Runtime refuses these models' casts from float16 to float16. */
export const runsUnoptimized = (variant: Variant): boolean =>
  !['distilgpt2/fp16', 'minilm-sdpa/fp16'].includes(variantName(variant));

export const quantizesActivations = ({ model, dtype }: Variant): boolean =>
  dtype === 'q8' || (dtype === 'q4' && model.task === 'classify');

export const variantName = ({ model, dtype }: Variant): string => `${model.name}/${dtype}`;
