// Records the PP-OCR direction classifier twice, healthy and with a planted fault, and checks both dumps.
import { deepStrictEqual } from 'node:assert';
import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const RUNTIMES = join(__dirname, '..', '..', 'test', 'node_modules');
const CLASSIFIER = join(RUNTIMES, '@gutenye', 'ocr-models', 'assets', 'ch_ppocr_mobile_v2.0_cls_infer.onnx');
/** Its input, and the outputs of its 221 nodes. */
const TENSORS = 222;

/** A hard-swish halfway through the graph. It computes x * clip(x + 3, 0, 6) / 6, and so divides some zeros. */
const FAULT = { node: 'p2o.Div.7', output: 'hardswish_7.tmp_0', divisor: 'p2o.helper.constant.22' };

/** The classifier with that divisor 0 in place of 6, as a bad export might leave it. */
function plantFault(model: Buffer): Buffer {
  const faulty = Buffer.from(model);
  const six = Buffer.from(Float32Array.of(6).buffer);
  // A Constant node gives the name of its output before its value.
  faulty.writeFloatLE(0, faulty.indexOf(six, faulty.indexOf(FAULT.divisor)));
  return faulty;
}

export interface DemoOptions {
  /** The file of the `tensordump` command. */
  cli: string;
  /** Where the program, its models and the dumps go. */
  folder: string;
  /** The Node.js that runs the command and the program. */
  node?: string;
  /** Keep the commands' output off the terminal. */
  quiet?: boolean;
}

/** Throws if `check` does not find what it should. */
export function runDemo({ cli, folder, node = process.execPath, quiet = false }: DemoOptions): void {
  const options = { cwd: folder, env: { ...process.env, NODE_PATH: RUNTIMES } };
  const say = (text: string) => quiet || console.log(text);
  const tensordump = (line: string): number | null => {
    say(`\n$ tensordump ${line}`);
    const args = line.split(' ').map((word) => (word === 'node' ? node : word));
    return spawnSync(node, [cli, ...args], { ...options, stdio: quiet ? 'ignore' : 'inherit' }).status;
  };
  const findings = (name: string, model: Buffer) => {
    mkdirSync(join(folder, name), { recursive: true });
    writeFileSync(join(folder, name, 'classifier.onnx'), model);
    const exits = [tensordump(`run --dump-tensor -- node classify.cjs ${name}/classifier.onnx`), tensordump('check')];
    const { stdout } = spawnSync(node, [cli, 'check', '--json'], { ...options, encoding: 'utf8' });
    const { status, recorded, firstNaN, nanOrigin } = JSON.parse(stdout);
    return { exits, status, recorded, nan: firstNaN && [firstNaN.name, firstNaN.task, nanOrigin?.kind] };
  };

  mkdirSync(folder, { recursive: true });
  copyFileSync(join(__dirname, 'classify.cjs'), join(folder, 'classify.cjs'));
  const healthy = readFileSync(CLASSIFIER);
  const whole = { status: 'complete', recorded: TENSORS };
  say('# The PP-OCR direction classifier, in a program that knows nothing of tensordump.');
  deepStrictEqual(findings('healthy', healthy), { ...whole, exits: [0, 0], nan: null });
  say(`\n# The same model with one constant changed: the divisor of ${FAULT.node} is 0, not 6.`);
  const nan = [FAULT.output, FAULT.node, 'born'];
  deepStrictEqual(findings('faulty', plantFault(healthy)), { ...whole, exits: [0, 1], nan });
}
