// The reasons for which a replay is given up, or not begun. The run keeps its inputs and outputs, and is counted.

const REASONS = {
  crash: 'the process that replayed it crashed, was killed or could not start',
  hang: 'its replay did not end in time',
  memory: 'there was too little free memory',
  unsafe: 'a Loop or an integer division might not survive other values than those of the real run',
  lora: 'it had LoRA adapters active',
} as const;

export class ReplayStopped extends Error {
  constructor(readonly reason: keyof typeof REASONS) {
    super(REASONS[reason]);
  }
}
